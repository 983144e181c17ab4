#pragma once

#include "common/util/json.hpp"
#include "common/k8s/probe.hpp"

/// Readers for probes and hooks. `ports` is the container's list, for named ports. They throw `refusal`.
namespace interlink::kube {

std::optional<probe> read_probe(const field& source, const field& ports);
std::optional<handler> read_hook(const field& source, const field& ports);

}  // namespace interlink::kube
