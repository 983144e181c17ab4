#pragma once

#include "daemon/frontends/kubelet/node/lease.hpp"
#include "daemon/frontends/kubelet/node/lease_marks.hpp"

namespace interlink::kubelet {

/// Keeps `lease_marks` in a Lease of their own, since an administrator may delete the node's to hand that over sooner.
/// Each write names the version of the last, so it fails once another daemon has taken over.
class mark_writer {
 public:
  mark_writer(k8s_client::endpoint& server, const std::string& node, const std::string& instance, std::string holder);

  /// Reads the marks, and ends the writes of any earlier holder. It must succeed before this daemon acts as the node.
  /// It may succeed and still take no marks for a while. The Lease goes when the Node with that UID does.
  task<result<>> take_over(std::string node_uid);
  /// Returns once the Lease has the pod's mark. Pods that come together share a write.
  task<result<>> add(std::string uid);
  /// Does the writes, while `is_the_node`. It never ends.
  task<> run(std::function<bool()> is_the_node);

  [[nodiscard]] lease_marks& marks() { return marks_; }

 private:
  /// Shared by the pods whose marks it is to carry.
  struct shared_write {
    bool has_ended = false;
    bool has_succeeded = false;
    io::event ended;
  };

  /// Whether another daemon has written it last.
  task<result<bool>> read();
  task<result<>> write();
  task<> write_changes(bool is_the_node);

  k8s_client::client api_;
  std::string name_;
  shared_text instance_;
  std::string holder_;
  node_reference node_;
  std::string version_;  // empty if there is no Lease
  std::string written_;  // its annotation
  instant next_take_over_;
  bool has_lacked_the_right_ = false;
  lease_marks marks_;
  io::semaphore calls_{1};
  std::shared_ptr<shared_write> next_write_ = std::make_shared<shared_write>();
  io::auto_reset_event mark_added_;
};

}  // namespace interlink::kubelet
