#include "runner/pod/link_client.hpp"

#include <climits>

#include "common/io/retry.hpp"
#include "common/util/stored.hpp"
#include "runner/network/forward.hpp"
#include "runner/pod/dial.hpp"
#include "runner/pod/sessions.hpp"

namespace interlink::runner {
namespace {

constexpr duration max_pause = 15s;
constexpr duration tolerated_outage = 60s;
/// A link that lasted this long was sound, so the next dial need not wait.
constexpr duration sound_lifetime = 10s;
constexpr duration finishing_limit = 2s;
constexpr duration measuring_limit = 3s;
constexpr std::size_t largest_volume_update = 64 << 20;
/// Room for hundreds of containers whose passwords are tokens of a few KiB.
constexpr std::size_t largest_logins = 4 << 20;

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
  io::supervise("the link", [this, &target] { return keep_up(*target); }, {.max_failures = INT_MAX});
}

void link_client::end_refresh() {
  if (!std::exchange(is_refresh_over_, true)) host_.on_change();
}

void link_client::set_error(std::string error_message) {
  error_message_ = std::move(error_message);
  host_.on_change();
}

task<> link_client::keep_up(plan::link_target target) {
  io::backoff waits(max_pause);
  for (instant tolerated_until;; co_await io::sleep_for(waits.next())) {
    const auto peer = co_await dial(target, pod_->self->attempt);
    if (!peer) {
      end_refresh();
      // Each change is a record in the journal, so the first cause stands.
      if (error_message_.empty() && steady_now() >= tolerated_until) set_error(one_line(peer.error().message, 250));
      continue;
    }
    set_error("");
    const auto began = steady_now();
    link_ = std::make_shared<link::multiplexer>([this](const link::stream_ptr& opened) {
      io::spawn_isolated("a request on the link", serve(opened), [opened] { opened->close(); });
    });
    co_await link::multiplexer::run(link_, *peer, true);
    link_.reset();
    tolerated_until = steady_now() + tolerated_outage;
    if (steady_now() > began + sound_lifetime) waits.reset();
  }
}

task<> link_client::finish() {
  const auto deadline = steady_now() + finishing_limit;
  while (link_ && !link_->is_idle() && steady_now() < deadline) co_await io::sleep_for(2ms);
}

task<> link_client::serve(link::stream_ptr peer) {
  const auto asked = co_await link::receive_request(peer);
  link::outcome done;
  if (asked) done = co_await carry_out(*asked, peer);
  if (!asked) done.error_message = asked.error().message;
  co_await link::finish(peer, std::move(done));
}

task<link::outcome> link_client::carry_out(link::request asked, link::stream_ptr peer) {
  switch (asked.what) {
    case link::request_type::exec:
    case link::request_type::attach: co_return co_await enter_container(std::move(asked), peer);
    case link::request_type::forward: co_return co_await run_forward(asked.port, pod_->shared.network.get(), peer);
    case link::request_type::usage: co_return co_await measure();
    case link::request_type::volume: co_return co_await take_volume(asked.name, peer);
    case link::request_type::logins: co_return co_await take_logins(peer);
    case link::request_type::journal: co_await pod_->journal->feed(peer, asked.after); break;
    case link::request_type::grace: host_.shorten_grace(asked.grace_period);
  }
  co_return link::outcome{};
}

task<link::outcome> link_client::enter_container(link::request asked, link::stream_ptr peer) const {
  for (const auto& each : host_.running()) {
    if (each.run->spec().name != asked.name) continue;
    const auto session = asked.what == link::request_type::exec ? run_exec : run_attach;
    co_return co_await session(each.run, asked, peer);
  }
  co_return link::outcome{.error_message = cat("the container ", quote(asked.name), " is not running")};
}

task<link::outcome> link_client::measure() const {
  const auto deadline = steady_now() + measuring_limit;
  link::outcome all;
  for (const auto& each : host_.running()) {
    auto usage = co_await each.run->measure(deadline);
    if (!usage) continue;
    usage->name = each.run->spec().name;
    usage->started = each.started;
    all.usage.push_back(std::move(*usage));
  }
  co_return all;
}

task<link::outcome> link_client::take_logins(link::stream_ptr peer) {
  const auto text = co_await read_request_input(peer, largest_logins);
  const auto logins = stored::decode<link::container_logins>(text);
  if (!logins) co_return link::outcome{.error_message = logins.error().message};
  pod_->images.replace_logins(*logins);
  host_.on_logins();
  end_refresh();
  co_return link::outcome{};
}

task<link::outcome> link_client::take_volume(std::string name, link::stream_ptr peer) const {
  const auto text = co_await read_request_input(peer, largest_volume_update);
  const auto updated = stored::decode<std::vector<plan::file>>(text).and_then(
      [&](const std::vector<plan::file>& files) { return update_volume(*pod_->self, name, files); });
  co_return link::outcome{.error_message = updated ? "" : updated.error().message};
}

}  // namespace interlink::runner
