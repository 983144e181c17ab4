#pragma once

#include "common/util/json.hpp"

namespace interlink::cli {

/// Throws `validation_error` at the first field, at any depth, that Kubernetes' type does not have, as kubectl does.
/// `kind` is Pod, ConfigMap, Secret or List. A Pod's status and a List's items are not looked into.
void refuse_unknown_fields(const field& object, std::string_view kind);

}  // namespace interlink::cli
