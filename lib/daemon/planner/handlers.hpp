#pragma once

#include "common/k8s/probe.hpp"
#include "common/util/json.hpp"

/// Readers for probes and hooks. `ports` is the container's list, for named ports. They throw `validation_error`.
namespace interlink::k8s {

std::optional<probe> read_probe(const field& source, const field& ports);
std::optional<handler> read_hook(const field& source, const field& ports);

}  // namespace interlink::k8s
