#pragma once

#include "daemon/frontends/kubelet/node/node_traits.hpp"

/// Whether a pod belongs on this node at all. A kubelet asks that too, since a pod can be bound without the scheduler.
/// No IO.
namespace interlink::kubelet {

/// A failure names the field, by which failures.cpp knows its reason. CPU, memory and disk are left out, since a job
/// waits in the queue for them.
result<> check_predicates(const field& pod, const node_traits& node);

}  // namespace interlink::kubelet
