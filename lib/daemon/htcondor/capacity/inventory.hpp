#pragma once

#include "daemon/htcondor/capacity/snapshot.hpp"

namespace interlink::capacity {

/// Writes the inventory's JSON a few machines at a time, so that a large pool need not hold up the loop.
class inventory_writer {
 public:
  /// `pool` must outlive the writer.
  explicit inventory_writer(const snapshot& pool);

  /// Writes up to `machines` more. False once there are none left.
  bool advance(std::size_t machines);
  /// The whole document. `error_message` says why the figures are out of date, if they are.
  std::string finish(std::string_view error_message);

 private:
  const snapshot* pool_;
  std::map<std::string, execute_node, std::less<>>::const_iterator next_;
  std::set<std::string> storage_classes_;
  std::string text_;
};

}  // namespace interlink::capacity
