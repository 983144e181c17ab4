#pragma once

#include <span>

#include "daemon/htcondor/schedd/driver.hpp"

/// Which access point a pod goes to. No IO.
namespace interlink::pods {

/// An access point, with what the choice depends on.
struct candidate {
  const config::access_point* entry = nullptr;
  schedd::health health = schedd::health::unchecked;
  std::size_t jobs = 0;  // that it has of ours, or is about to get

  [[nodiscard]] bool has_room() const { return entry->max_jobs == 0 || std::cmp_less(jobs, entry->max_jobs); }
};

/// The best of those that list the namespace, or else of those that list none: one that has room, then the healthiest,
/// then the one with most room. Null if none takes the namespace.
const candidate* choose_access_point(std::span<const candidate> all, std::string_view pod_namespace);

/// How the schedds answer, taken together: reachable while any is.
schedd::contact combine_contacts(const std::map<std::string, schedd::contact>& by_name);

}  // namespace interlink::pods
