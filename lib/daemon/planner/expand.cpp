#include "daemon/planner/expand.hpp"

namespace interlink::k8s {

std::optional<std::string> expand(std::string_view text, const lookup& value_of, std::size_t limit) {
  std::string expanded;
  bool closes = true;  // whether a ')' is still to come, so that it is not searched for again and again
  while (!text.empty() && expanded.size() <= limit) {
    const auto close = closes && text.starts_with("$(") ? text.find(')') : 0;
    closes = closes && close != std::string_view::npos;
    if (closes && close > 0) {
      expanded += value_of(text.substr(2, close - 2)).value_or(text.substr(0, close + 1));
      text.remove_prefix(close + 1);
    } else {
      expanded += text[0];
      text.remove_prefix(text.starts_with("$$") ? 2 : 1);
    }
  }
  if (expanded.size() > limit) return std::nullopt;
  return expanded;
}

}  // namespace interlink::k8s
