#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace interlink::k8s {

using lookup = std::function<std::optional<std::string_view>(std::string_view name)>;

/// Replaces `$(NAME)` as the kubelet does: in one pass, leaving unknown names alone, with `$$` standing for `$`.
/// Nothing if the result would be longer than `limit`.
std::optional<std::string> expand(std::string_view text, const lookup& value_of, std::size_t limit = 1 << 20);

}  // namespace interlink::k8s
