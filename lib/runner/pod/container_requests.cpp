// The part of `container_run` that has the shim do things beside the main process.
#include "common/util/stored.hpp"
#include "runner/pod/container_run.hpp"

namespace interlink::runner {
namespace {

constexpr duration session_start_limit = 30s;
/// A rate over a shorter time would show the clock's ticks.
constexpr duration shortest_rate_period = 1s;

}  // namespace

void container_run::send(const shim::order& next) {
  // A shim that reads nothing has been frozen, and `kill` has a deadline of its own.
  if (unsent_.size() > 4 << 20) return;
  unsent_ += stored::encode(next) + "\n";
  if (!std::exchange(sending_, true)) io::spawn(send_queued(shared_from_this()));
}

task<> container_run::send_queued(std::shared_ptr<container_run> self) {
  while (!self->unsent_.empty()) co_await self->link_.write(std::exchange(self->unsent_, {}));
  self->sending_ = false;
}

task<std::uint32_t> container_run::ask(shim::order next, instant deadline) {
  next.id = ++last_id_;
  commands_[next.id] = {};
  send(next);
  const auto is_answered = [&] { return commands_[next.id].last || commands_[next.id].streams; };
  while (!is_answered() && link_.is_open() && steady_now() < deadline) co_await changed_.wait_until(deadline);
  co_return next.id;
}

process_streams container_run::take_streams() const {
  process_streams taken;
  for (auto* each : {&taken.input, &taken.output, &taken.errors}) *each = io::stream(link_.take_descriptor());
  return taken;
}

void container_run::take_answer(shim::report heard) {
  // The descriptors are taken in any case, or the next session would get them.
  std::optional<process_streams> streams;
  if (heard.what == shim::event::started) streams = take_streams();
  const auto found = commands_.find(heard.id);
  if (found == commands_.end()) return;
  if (streams) {
    found->second.streams = std::move(streams);
  } else {
    found->second.last = std::move(heard);
  }
  changed_.notify_all();
}

task<probe::outcome> container_run::exec(strings command, instant deadline) {
  const auto self = shared_from_this();
  shim::order wanted{.command = std::move(command)};
  const auto id = co_await ask(std::move(wanted), deadline);
  const auto last = std::move(commands_.extract(id).mapped().last);
  if (!last && !link_.is_open()) co_return probe::outcome{probe::grade::error, "the container has stopped"};
  if (!last) {
    send({.id = id, .signal = SIGKILL});
    co_return probe::outcome{probe::grade::failure, "the command timed out"};
  }
  const bool has_run = last->what == shim::event::exited;
  if (has_run && last->code == 0) co_return probe::outcome{};
  const auto why = has_run ? cat("the command exited with code ", last->code) : "the command could not be started";
  co_return probe::outcome{probe::grade::failure, why, one_line(last->text, 400)};
}

task<result<container_run::session>> container_run::start_session(strings command, bool terminal) {
  shim::order wanted{.command = std::move(command), .is_session = true, .terminal = terminal};
  const auto id = co_await ask(std::move(wanted), steady_now() + session_start_limit);
  if (const auto streams = commands_[id].streams) co_return session{id, *streams};
  kill_session(id);
  const auto last = std::move(commands_.extract(id).mapped().last);
  co_return fail(last ? "the command could not be started: " + last->text : "the container does not answer");
}

task<int> container_run::await_session(std::uint32_t id) {
  while (!commands_[id].last && link_.is_open()) co_await changed_.wait_until();
  const auto last = std::move(commands_.extract(id).mapped().last);
  co_return last ? last->code : 128 + SIGKILL;
}

void container_run::kill_session(std::uint32_t id) {
  if (commands_.contains(id)) send({.id = id, .signal = SIGKILL});
}

task<std::optional<shim::held_memory>> container_run::measure_memory(shim::page_count how, instant deadline) {
  const shim::order wanted{.asks_for_memory = how};
  const auto id = co_await ask(wanted, deadline);
  const auto last = std::move(commands_.extract(id).mapped().last);
  co_return last.transform([](const shim::report& heard) { return heard.memory; });
}

task<std::optional<link::container_usage>> container_run::measure(instant deadline) {
  const shim::order wanted{.asks_for_usage = true};
  const auto id = co_await ask(wanted, deadline);
  const auto last = std::move(commands_.extract(id).mapped().last);
  if (!last) co_return std::nullopt;

  auto found = usage_;
  found.memory_bytes = last->memory_bytes;
  // A process that ends while they are counted can be missed, and a counter must not fall.
  found.cpu_nanoseconds = std::max<std::uint64_t>(last->cpu_nanoseconds, usage_.cpu_nanoseconds);
  const std::chrono::duration<double> period = steady_now() - measured_at_;
  if (period < shortest_rate_period) co_return found;
  const auto spent = static_cast<double>(found.cpu_nanoseconds - usage_.cpu_nanoseconds);
  found.cpu_nanocores = static_cast<std::uint64_t>(spent / period.count());
  usage_ = found;
  measured_at_ = steady_now();
  co_return found;
}

}  // namespace interlink::runner
