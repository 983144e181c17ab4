#pragma once

#include "common/util/json.hpp"
#include "common/util/shared_text.hpp"

/// The daemon's part of the cluster's network: its pods' addresses, and the switch that does a node's work for them.
namespace interlink::network {

/// Sorted by key.
using label_set = std::vector<std::pair<shared_text, shared_text>>;

/// Kubernetes' LabelSelector. An empty one matches everything.
struct label_selector {
  /// Each of the four operators is one of these, and so is an entry of matchLabels.
  struct requirement {
    shared_text key;
    std::vector<shared_text> values;  // none: any value
    bool is_negated = false;
    bool operator==(const requirement&) const = default;
  };

  std::vector<requirement> requirements;

  [[nodiscard]] bool matches(const label_set& labels) const;
  bool operator==(const label_selector&) const = default;
};

/// These throw `validation_error`.
label_set read_labels(const field& object);
label_selector read_selector(const field& source);

}  // namespace interlink::network
