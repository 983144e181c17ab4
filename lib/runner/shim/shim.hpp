#pragma once

namespace interlink::shim {

/// The first process of every container. It sets the container up, starts the pod's command with its exact variables,
/// runs exec probes and hooks beside it, reaps orphans and enforces the memory limit. When the supervisor goes, it
/// takes the container along.
int run_shim();

}  // namespace interlink::shim
