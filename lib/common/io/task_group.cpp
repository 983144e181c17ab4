#include "common/io/task_group.hpp"

#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/cancellation_signal.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/use_awaitable.hpp>

#include "common/io/retry.hpp"
#include "common/util/log.hpp"

namespace interlink::io {
namespace asio = boost::asio;
namespace {

task<> start_later(task<> work) {
  co_await yield();
  co_await std::move(work);
}

task<> run_supervised(std::string subject, std::function<task<>()> start, restart_policy policy) {
  export_exception_counter();
  backoff pauses(policy.max_pause);
  for (int failures = 1;; ++failures) {
    const auto began = steady_now();
    const bool has_returned = co_await isolate(subject, start());
    if (has_returned) co_return;
    if (steady_now() - began >= policy.healthy_after) {
      failures = 1;
      pauses.reset();
    }
    if (failures >= policy.max_failures) throw std::runtime_error(cat(subject, " has failed ", failures, " times"));
    co_await sleep_for(pauses.next());
  }
}

}  // namespace

struct task_group::member {
  asio::cancellation_signal signal;
};

task_group::~task_group() {  // NOLINT(bugprone-exception-escape): tasks that outlive their owner must end the process
  if (members_.empty()) return;
  if (loop().get_executor().running_in_this_thread()) {
    log::error("internal error: a task group was destroyed with ", members_.size(), " task(s) running");
    std::terminate();
  }
  run(cancel_and_join());
}

void task_group::spawn(std::string subject, task<> work, std::function<void()> on_exception) {
  auto report = [subject = std::move(subject), on_exception = std::move(on_exception)](const auto& thrown) {
    report_exception(subject, thrown);
    if (on_exception) isolate_call(subject, on_exception);
  };
  start(std::move(work), std::move(report));
}

void task_group::supervise(std::string subject, std::function<task<>()> start_task, restart_policy policy) {
  start(run_supervised(std::move(subject), std::move(start_task), policy), std::rethrow_exception);
}

void task_group::start(task<> work, std::function<void(const std::exception_ptr&)> on_exception) {
  if (is_cancelled_) return;
  const auto place = members_.insert(members_.end(), std::make_shared<member>());
  auto on_end = [this, place, on_exception = std::move(on_exception)](const std::exception_ptr& thrown) {
    // The coroutine's cancellation state lies in the signal, and Asio is still on that coroutine's stack.
    asio::post(loop(), [kept = *place] {});
    members_.erase(place);
    if (members_.empty()) emptied_.notify_all();
    if (thrown && !is_cancellation(thrown)) on_exception(thrown);
  };
  asio::co_spawn(loop(), start_later(std::move(work)),
                 asio::bind_cancellation_slot((*place)->signal.slot(), std::move(on_end)));
}

void task_group::cancel() {
  is_cancelled_ = true;
  for (const auto& each : members_) each->signal.emit(asio::cancellation_type::terminal);
}

task<> task_group::join() {
  while (!members_.empty()) co_await emptied_.wait_until();
}

task<> task_group::cancel_and_join() {
  cancel();
  // In a coroutine of its own, which the caller's cancellation does not reach.
  co_await asio::co_spawn(loop(), join(), asio::bind_cancellation_slot(asio::cancellation_slot(), asio::use_awaitable));
}

}  // namespace interlink::io
