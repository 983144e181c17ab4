#pragma once

namespace interlink::runner {

/// The first process of every container. It starts the pod's command with its exact variables, runs exec probes and
/// hooks beside it, reaps orphans and enforces the memory limit. When the supervisor goes, it takes the container
/// along.
int run_shim();

}  // namespace interlink::runner
