#include "runner/pod/link_client.hpp"

#include <climits>

#include "common/util/stored.hpp"
#include "runner/pod/dial.hpp"
#include "common/io/retry.hpp"
#include "runner/network/forward.hpp"
#include "runner/pod/sessions.hpp"

namespace interlink::runner {
namespace {

constexpr duration longest_pause = 15s;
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
    if (!next || next->on != link::lane::input) break;
    text += next->bytes;
  }
  co_return text;
}

}  // namespace

void uplink::start() {
  const auto& target = pod_->self->plan.link;
  if (!target) return end_refresh();
  // The pod can do without its link, so it is not ended for one that keeps failing.
  os::supervise("the link", [this, &target] { return keep_up(*target); }, {.max_failures = INT_MAX});
}

void uplink::end_refresh() {
  if (!std::exchange(is_refresh_over_, true)) host_.on_change();
}

void uplink::set_problem(std::string problem) {
  problem_ = std::move(problem);
  host_.on_change();
}

task<> uplink::keep_up(plan::link_target target) {
  os::retry_waits waits(longest_pause);
  for (instant tolerated_until;; co_await os::sleep_for(waits.next())) {
    const auto peer = co_await dial(target, pod_->self->attempt);
    if (!peer) {
      end_refresh();
      // Each change is a record in the journal, so the first cause stands.
      if (problem_.empty() && steady_now() >= tolerated_until) set_problem(one_line(peer.error().message, 250));
      continue;
    }
    set_problem("");
    const auto began = steady_now();
    link_ = std::make_shared<link::multiplexer>([this](const link::stream_ptr& opened) {
      os::spawn_isolated("a request on the link", serve(opened), [opened] { opened->close(); });
    });
    co_await link::multiplexer::run(link_, *peer, true);
    link_.reset();
    tolerated_until = steady_now() + tolerated_outage;
    if (steady_now() > began + sound_lifetime) waits.reset();
  }
}

task<> uplink::finish() {
  const auto deadline = steady_now() + finishing_limit;
  while (link_ && !link_->is_idle() && steady_now() < deadline) co_await os::sleep_for(2ms);
}

task<> uplink::serve(link::stream_ptr peer) {
  const auto asked = co_await link::receive_request(peer);
  link::outcome done;
  if (asked) done = co_await carry_out(*asked, peer);
  if (!asked) done.problem = asked.error().message;
  co_await link::finish(peer, std::move(done));
}

task<link::outcome> uplink::carry_out(link::request asked, link::stream_ptr peer) {
  switch (asked.what) {
    case link::purpose::exec:
    case link::purpose::attach: co_return co_await enter_container(std::move(asked), peer);
    case link::purpose::forward: co_return co_await run_forward(asked.port, pod_->shared.network.get(), peer);
    case link::purpose::usage: co_return co_await measure();
    case link::purpose::volume: co_return co_await take_volume(asked.name, peer);
    case link::purpose::logins: co_return co_await take_logins(peer);
    case link::purpose::journal: co_await pod_->journal->feed(peer, asked.after); break;
    case link::purpose::grace: host_.shorten_grace(asked.grace_period);
  }
  co_return link::outcome{};
}

task<link::outcome> uplink::enter_container(link::request asked, link::stream_ptr peer) const {
  for (const auto& each : host_.running()) {
    if (each.run->spec().name != asked.name) continue;
    const auto session = asked.what == link::purpose::exec ? run_exec : run_attach;
    co_return co_await session(each.run, asked, peer);
  }
  co_return link::outcome{.problem = cat("the container ", quote(asked.name), " is not running")};
}

task<link::outcome> uplink::measure() const {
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

task<link::outcome> uplink::take_logins(link::stream_ptr peer) {
  const auto text = co_await read_request_input(peer, largest_logins);
  const auto logins = stored::decode<link::container_logins>(text);
  if (!logins) co_return link::outcome{.problem = logins.error().message};
  pod_->images.replace_logins(*logins);
  host_.on_logins();
  end_refresh();
  co_return link::outcome{};
}

task<link::outcome> uplink::take_volume(std::string name, link::stream_ptr peer) const {
  const auto text = co_await read_request_input(peer, largest_volume_update);
  const auto updated = stored::decode<std::vector<plan::file>>(text).and_then(
      [&](const std::vector<plan::file>& files) { return update_volume(*pod_->self, name, files); });
  co_return link::outcome{.problem = updated ? "" : updated.error().message};
}

}  // namespace interlink::runner
