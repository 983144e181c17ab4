#include "cli/leave_directory.hpp"

#include "daemon/jobs/store/leave_request.hpp"

namespace interlink::cli {

task<result<>> leaving_directory::take_if_unused(daemon_jobs* jobs) {
  if (disk_) co_return result<>();
  auto opened = co_await store::data_directory::open(root_, 0s);
  if (!opened && opened.error().kind == fault::conflict) co_return result<>();
  if (!opened) co_return std::unexpected(opened.error());
  disk_ = std::move(*opened);

  result<> included;
  const auto loaded = disk_->load([&](jobs::record pod) {
    if (included) included = jobs->include(pod);
    records_.push_back(std::move(pod.spec));
  });
  co_return loaded.and_then([&] { return included; });
}

task<result<>> leaving_directory::stop_admission(daemon_jobs* jobs) {
  auto outcome = co_await take_if_unused(jobs);
  if (outcome && !std::exchange(has_requested_, true)) outcome = store::request_leave(root_);
  if (!outcome || !has_daemon() || store::is_leave_acknowledged(root_)) co_return outcome;
  co_return fail("the daemon has not answered yet; one of release 1.1.0 or earlier must be stopped",
                 fault::unavailable);
}

task<result<>> leaving_directory::remove_pods(daemon_jobs* jobs) {
  auto outcome = co_await take_if_unused(jobs);
  if (!outcome) co_return outcome;
  // Before the queues are read. While a daemon has a record, that pod's submit may be under way.
  const auto recorded = io::read_directory(root_ + "/pods");
  if (!recorded) co_return std::unexpected(recorded.error());
  outcome = co_await jobs->remove_all();
  if (!outcome || recorded->empty()) co_return outcome;
  if (has_daemon()) co_return fail(cat("the daemon still has ", recorded->size(), " pod(s)"), fault::unavailable);

  for (const auto& spec : records_) disk_->erase(spec);
  co_await disk_->close();
  if (io::list_directory(root_ + "/pods").empty()) co_return outcome;
  co_return fail(cat("cannot empty ", root_, "/pods"));
}

result<> leaving_directory::finish() const { return store::end_leave(root_); }

}  // namespace interlink::cli
