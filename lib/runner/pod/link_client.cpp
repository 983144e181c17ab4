#include "runner/pod/link_client.hpp"

#include <climits>

#include "common/io/retry.hpp"
#include "common/util/stored.hpp"
#include "runner/network/dial.hpp"
#include "runner/network/forward.hpp"
#include "runner/pod/sessions.hpp"
#include "runner/pod/update_receiver.hpp"

namespace interlink::runner {
namespace {

constexpr duration max_redial_pause = 15s;
constexpr duration tolerated_outage = 60s;
/// A link that lasted this long was healthy, so the next dial need not wait.
constexpr duration healthy_lifetime = 10s;
constexpr duration finish_timeout = 2s;
constexpr std::size_t max_update_bytes = 64 << 20;
/// Room for hundreds of containers whose passwords are tokens of a few KiB.
constexpr std::size_t max_logins_bytes = 4 << 20;

/// It stops past `limit`. A text that was cut short is no JSON.
task<std::string> read_request_input(link::stream_ptr peer, std::size_t limit) {
  std::string text;
  while (text.size() <= limit) {
    const auto next = co_await peer->receive();
    if (!next || next->on != link::channel::input) break;
    text += next->bytes;
  }
  co_return text;
}

}  // namespace

void link_client::start() {
  const auto& target = pod_->self->plan.link;
  if (!target) return end_refresh();
  // The pod can do without its link, so it is not ended for one that keeps failing.
  tasks_.supervise("the link", [this, &target] { return maintain(*target); }, {.max_failures = INT_MAX});
}

bool link_client::has_tokens() const {
  const auto has_come = [this](const plan::token_request& each) { return received_volumes_.contains(each.volume); };
  return std::ranges::all_of(pod_->self->plan.pending_tokens, has_come);
}

void link_client::end_refresh() {
  if (!std::exchange(is_refresh_over_, true)) observer_.changed();
}

void link_client::set_link_down(bool is_down) {
  pod_->updates.set_link_down(is_down);
  containers_->notify_of_link();
}

void link_client::set_error(std::string error_message) {
  error_message_ = std::move(error_message);
  observer_.changed();
}

task<> link_client::maintain(plan::link_target target) {
  io::backoff waits(max_redial_pause);
  for (instant tolerated_until;; co_await io::sleep_for(waits.next())) {
    const auto peer = co_await dial(target, pod_->self->attempt, link::protocol_name);
    if (!peer) {
      end_refresh();
      set_link_down(true);
      // Each change is a record in the journal, so the first cause stands.
      if (error_message_.empty() && steady_now() >= tolerated_until) set_error(one_line(peer.error().message, 250));
      continue;
    }
    set_error("");
    set_link_down(false);
    const auto began = steady_now();
    link_ = std::make_shared<link::multiplexer>([this](const link::stream_ptr& opened) {
      tasks_.spawn("a request on the link", serve(opened), [opened] { opened->close(); });
    });
    const io::on_exit forget([this] { std::exchange(link_, nullptr)->end(); });
    co_await link::multiplexer::run(link_, *peer, true);
    tolerated_until = steady_now() + tolerated_outage;
    if (steady_now() > began + healthy_lifetime) waits.reset();
  }
}

task<> link_client::finish() {
  const auto deadline = steady_now() + finish_timeout;
  while (link_ && !link_->is_idle() && steady_now() < deadline) co_await io::sleep_for(2ms);
}

task<> link_client::stop_tasks() {
  usage_.stop();
  return tasks_.cancel_and_join();
}

task<> link_client::serve(link::stream_ptr peer) {
  const auto request = co_await link::receive_request(peer);
  link::outcome outcome;
  if (request) outcome = co_await handle(*request, peer);
  if (!request) outcome.error_message = request.error().message;
  co_await link::finish(peer, std::move(outcome));
}

task<link::outcome> link_client::handle(link::request request, link::stream_ptr peer) {
  switch (request.what) {
    case link::request_type::exec:
    case link::request_type::attach: co_return co_await handle_session(std::move(request), peer);
    case link::request_type::forward:
      co_return co_await run_forward(request.port, pod_->sandbox.network.descriptor(), peer);
    case link::request_type::usage: co_return co_await usage_.report();
    case link::request_type::volume: co_return co_await handle_volume(request.name, peer);
    case link::request_type::logins: co_return co_await handle_logins(peer);
    case link::request_type::update: co_return co_await handle_update(peer);
    case link::request_type::journal: co_await pod_->journal.feed(peer, request.after); break;
    case link::request_type::start:
    case link::request_type::requeue: handle_gang_answer(request); break;
    case link::request_type::grace: observer_.grace_period(request.grace_period);
  }
  co_return link::outcome{};
}

void link_client::handle_gang_answer(const link::request& request) const {
  if (request.after.attempt != pod_->self->attempt) return;
  if (request.what == link::request_type::start) return observer_.start();
  observer_.requeue(one_line(request.name));
}

task<link::outcome> link_client::handle_session(link::request request, link::stream_ptr peer) {
  for (const auto& each : containers_->running()) {
    if (each.run->spec().name != request.name) continue;
    const auto session = request.what == link::request_type::exec ? run_exec : run_attach;
    co_return co_await session(&tasks_, each.run, request, peer);
  }
  co_return link::outcome{.error_message = cat("the container ", quote(request.name), " is not running")};
}

task<link::outcome> link_client::handle_logins(link::stream_ptr peer) {
  const auto text = co_await read_request_input(peer, max_logins_bytes);
  const auto logins = stored::decode<link::container_logins>(text);
  if (!logins) co_return link::outcome{.error_message = logins.error().message};
  pod_->images.replace_logins(*logins);
  containers_->notify_of_link();
  end_refresh();
  co_return link::outcome{};
}

task<link::outcome> link_client::handle_update(link::stream_ptr peer) const {
  auto update = stored::decode<plan::pod_update>(co_await read_request_input(peer, max_update_bytes));
  if (!update) co_return link::outcome{.error_message = update.error().message};
  const auto received = co_await receive_update(pod_, containers_, std::move(*update));
  co_return link::outcome{.error_message = received ? "" : received.error().message};
}

task<link::outcome> link_client::handle_volume(std::string name, link::stream_ptr peer) {
  const auto text = co_await read_request_input(peer, max_update_bytes);
  const auto updated = stored::decode<std::vector<plan::file>>(text).and_then(
      [&](const std::vector<plan::file>& files) { return update_volume(*pod_->self, name, files); });
  if (updated && received_volumes_.insert(name).second) observer_.changed();
  co_return link::outcome{.error_message = updated ? "" : updated.error().message};
}

}  // namespace interlink::runner
