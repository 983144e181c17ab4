// The part of `receiver` that takes a job's journal from its link.
#include "common/link/messages.hpp"
#include "common/util/log.hpp"
#include "daemon/jobs/journals/receiver.hpp"

namespace interlink::journals {
namespace {

/// Of a record that is still arriving. The largest is the state of 64 containers.
constexpr std::size_t max_fed_line = 512 << 10;
/// A state that HTCondor streams too should come that way, behind the log that leads up to it.
constexpr duration head_start_of_the_stream = 3s;

}  // namespace

bool receiver::is_fed(const std::string& uid) const {
  const auto copy = copies_.find(uid);
  return copy != copies_.end() && copy->second.feeds > 0;
}

task<result<journal::position>> receiver::append(std::string uid, std::string lines) {
  const auto* pod = pods_->find(uid);
  if (pod == nullptr || pod->at() == jobs::stage::settled) co_return fail("the pod has ended", fault::not_found);
  result<journal::position> reached;
  const auto path = disk_->journal_path(uid);
  co_await io::offload([&] { reached = append_to_journal(lines, path); });
  if (!reached) log::warning("pod ", uid, ": its journal will come through the spool: ", reached.error().message);
  if (const auto copy = copies_.find(uid); reached && copy != copies_.end()) copy->second.reached = *reached;
  if (!lines.empty()) co_await read_now(uid);
  co_return reached;
}

void receiver::queue_linked_states(const std::string& uid, std::string_view lines) {
  for (const auto& line : split(lines, "\n")) {
    const auto entry = journal::from_line(line);
    if (!entry || entry->what != journal::kind::state) continue;
    auto state = journal::decode(entry->payload);
    if (!state) continue;
    const bool is_the_first = linked_states_.insert_or_assign(uid, std::move(*state)).second;
    if (!is_the_first) continue;
    tasks_->spawn("pod " + uid, pass_on_linked_states(uid), [this, uid] { linked_states_.erase(uid); });
  }
}

task<> receiver::pass_on_linked_states(std::string uid) {
  for (bool has_newer = true; has_newer;) {
    const auto state = linked_states_.at(uid);
    co_await io::sleep_for(head_start_of_the_stream);
    pods_->dispatch(uid, jobs::event::journal_grew{.snapshots = {state}});
    has_newer = linked_states_.at(uid).at != state.at;
  }
  linked_states_.erase(uid);
}

task<> receiver::read_feed(std::string uid, link::stream_ptr feed) {
  for (std::string unfinished; unfinished.size() <= max_fed_line;) {
    const auto next = co_await feed->receive();
    if (!next || next->on != link::channel::output) break;
    unfinished += next->bytes;
    if (!next->bytes.contains('\n')) continue;
    auto rest = unfinished.substr(unfinished.rfind('\n') + 1);
    unfinished.swap(rest);
    const auto* const pod = pods_->find(uid);
    if (pod != nullptr && !pod->pod().is_spooled()) {
      queue_linked_states(uid, rest);
      continue;
    }
    const auto appended = co_await append(uid, std::move(rest));
    if (!appended) break;
  }
}

task<> receiver::follow_link(std::string uid, std::shared_ptr<link::multiplexer> up) {
  const auto* pod = pods_->find(uid);
  if (pod == nullptr || pod->at() == jobs::stage::settled) co_return;
  if (pod->journal_may_be_a_copy()) {
    const link::request wanted{.what = link::request_type::journal, .after = pod->pod().progress.state.at};
    const auto feed = co_await link::begin(std::move(up), wanted);
    if (feed) co_await read_feed(uid, *feed);
    co_return;
  }
  if (!pod->pod().is_spooled()) co_return;

  ++copies_[uid].feeds;
  const io::on_exit decrement_feeds([this, &uid] {
    if (const auto copy = copies_.find(uid); copy != copies_.end()) --copy->second.feeds;
  });
  if (const auto reached = co_await append(uid, "")) {
    const link::request wanted{.what = link::request_type::journal, .after = *reached};
    const auto feed = co_await link::begin(std::move(up), wanted);
    if (feed) co_await read_feed(uid, *feed);
  }
}

}  // namespace interlink::journals
