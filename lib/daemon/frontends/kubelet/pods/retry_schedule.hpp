#pragma once

#include <map>
#include <set>
#include <unordered_map>

#include "common/util/text.hpp"
#include "common/util/time.hpp"

namespace interlink::kubelet {

/// When each pod's next try is due. Namespaces take turns, so that one with thousands of waiting pods delays no other.
/// A pod has one entry at most. No IO.
class retry_schedule {
 public:
  /// Replaces the pod's entry, if it has one.
  void set(const std::string& namespace_name, const std::string& uid, instant due);
  void cancel(const std::string& uid);
  [[nodiscard]] bool contains(const std::string& uid) const { return by_uid_.contains(uid); }
  /// Takes out the most overdue pod of each namespace that has one.
  strings take_due(instant now);

 private:
  struct entry {
    std::string namespace_name;
    instant due;
  };

  std::unordered_map<std::string, entry> by_uid_;
  std::map<std::string, std::set<std::pair<instant, std::string>>> by_namespace_;  // none is empty
};

}  // namespace interlink::kubelet
