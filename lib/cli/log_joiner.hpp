#pragma once

#include <string>
#include <string_view>

#include "common/util/time.hpp"

namespace interlink::cli {

/// Joins the logs of a container's runs, each fetched with timestamps. It takes the timestamps off, and drops what an
/// earlier fetch has shown, since a container may restart between a look at its state and the request for its log.
class log_joiner {
 public:
  /// With a label, only whole lines come out, so that several containers can share a terminal.
  explicit log_joiner(std::string label) : label_(std::move(label)) {}

  std::string feed(std::string_view bytes);
  /// Ends one fetch.
  std::string finish();

 private:
  void read_stamp(std::string_view& bytes);

  std::string label_;
  std::string stamp_;      // the part of a timestamp that has come
  std::string held_;       // the part of a line that has not come out yet
  bool in_text_ = false;   // the line's timestamp has been read
  bool repeated_ = false;  // an earlier fetch had this line
  timestamp printed_until_ = -1;
  timestamp newest_ = -1;
};

}  // namespace interlink::cli
