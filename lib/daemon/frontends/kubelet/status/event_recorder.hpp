#pragma once

#include <deque>
#include <map>
#include <unordered_map>

#include "common/io/task_group.hpp"
#include "daemon/frontends/kubelet/status/event_generator.hpp"
#include "daemon/k8s_client/client.hpp"

namespace interlink::kubelet {

/// Writes pods' events in the background, with namespaces taking turns. One that repeats raises the count of the first.
class event_recorder {
 public:
  event_recorder(k8s_client::endpoint& server, std::string node);

  /// With too many waiting, the last event of the namespace that has most is dropped and counted.
  void record(const bound_pod& pod, const event& happened);

 private:
  struct waiting_event {
    std::uint64_t key = 0;  // alike for an event and its repeats
    std::string namespace_name;
    json::object object;
  };
  /// An Event object, and how often it has been repeated.
  struct series {
    std::string name;
    int count = 0;
  };

  void drop_one();
  waiting_event take_next();
  task<> write_waiting();
  task<result<json::value>> write(waiting_event next);

  k8s_client::client api_;
  std::string node_;
  std::map<std::string, std::deque<waiting_event>> waiting_;  // by namespace; none is empty
  std::size_t waiting_count_ = 0;
  std::string last_served_;
  bool is_writing_ = false;
  std::unordered_map<std::uint64_t, series> written_;
  std::deque<std::uint64_t> oldest_first_;  // the keys of `written_`
  io::task_group tasks_;
};

}  // namespace interlink::kubelet
