#pragma once

#include <map>

#include "daemon/k8s_client/client.hpp"

namespace interlink::k8s_client {

/// Lets one GET serve all who had a need for the object when it began. Nobody gets a version that had been replaced
/// when that need arose, so this takes no watch.
class shared_reads {
 public:
  /// For how long after its beginning a read is shared.
  static constexpr duration max_age = 1s;
  static constexpr std::size_t max_reads = 128;
  /// A larger object is shared only while its call lasts.
  static constexpr std::size_t max_kept_bytes = 64 << 10;

  /// `client::get`, or the outcome of one that began after `needed_since`.
  task<result<json::value>> get(client* api, std::string path, instant needed_since);
  /// The objects may be Secrets, so this is to be called often.
  void forget_old(instant now);

 private:
  struct shared_read {
    instant began;
    bool has_ended = false;
    result<json::value> outcome = fail("the call was cut short", fault::unavailable);
    io::event ended;
  };

  void end(const std::string& path, shared_read& read);

  std::map<std::string, std::shared_ptr<shared_read>> by_path_;  // the latest of each
};

}  // namespace interlink::k8s_client
