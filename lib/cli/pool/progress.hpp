#pragma once

#include "cli/pool/spec.hpp"

namespace interlink::pool {

/// How many of a pool's pods are ready.
struct progress {
  bool ready = false;
  std::string summary;  // such as "manager 1/1, submit 1/1, execute 1/3 (ImagePullBackOff)"
};

/// The value of kubectl's --output that prints a list of pods as `read_progress` takes it.
std::string pod_listing_format();
/// Only pods of the spec's revision count, and none that is being deleted.
progress read_progress(const spec& pool, std::string_view listing);

}  // namespace interlink::pool
