// The service's part in the command `leave`.
#include "common/util/log.hpp"
#include "daemon/jobs/pods/service.hpp"
#include "daemon/jobs/store/leave_request.hpp"

namespace interlink::pods {
namespace {

constexpr duration leave_request_period = 500ms;

task<> delete_to_leave(service* pods, std::string uid) {
  const auto removed = co_await pods->remove(uid, std::nullopt);
  if (!removed) log::warning("pod ", uid, ": ", removed.error().message);
}

}  // namespace

void service::begin_leaving() {
  is_leaving_ = true;
  log::warning("`leave` has been run, so this daemon deletes its pods and takes no more. If it is to stay, remove ",
               store::leaving_path(config_->data_directory), " and restart it");
  for (const auto& uid : uids()) {
    if (!find(uid)->is_deleted()) tasks_.spawn("the removal of pod " + uid, delete_to_leave(this, uid));
  }
}

task<> service::follow_leave_requests() {
  const auto root = config_->data_directory;
  for (;; co_await io::sleep_for(leave_request_period)) {
    bool is_requested = false;
    co_await io::offload([&] { is_requested = store::has_leave_request(root); });
    if (!is_requested) continue;
    if (!is_leaving_) begin_leaving();
    // After a failure, `leave` says that the daemon does not answer.
    co_await io::offload([&] { (void)store::acknowledge_leave(root); });
  }
}

}  // namespace interlink::pods
