// The part of `journals` that takes a spooled job's journal from its link.
#include "base/log.hpp"
#include "link/messages.hpp"
#include "transport/journals.hpp"

namespace interlink::transport {
namespace {

/// Of a record that is still arriving. The largest is the state of 64 containers.
constexpr std::size_t longest_fed_line = 512 << 10;

}  // namespace

bool journals::is_fed(const std::string& uid) const {
  const auto copy = copies_.find(uid);
  return copy != copies_.end() && copy->second.feeds > 0;
}

task<result<journal::position>> journals::append(std::string uid, std::string lines) {
  const auto* pod = pods_->find(uid);
  if (pod == nullptr || pod->at() == tracking::stage::settled) co_return fail("the pod has ended", fault::not_found);
  result<journal::position> reached;
  const auto path = disk_->journal_path(uid);
  co_await os::offload([&] { reached = append_to_journal(lines, path); });
  if (!reached) log::warning("pod ", uid, ": its journal will come through the spool: ", reached.error().message);
  if (const auto copy = copies_.find(uid); reached && copy != copies_.end()) copy->second.reached = *reached;
  if (!lines.empty()) co_await read_now(uid);
  co_return reached;
}

task<> journals::read_feed(std::string uid, link::stream_ptr feed) {
  for (std::string unfinished; unfinished.size() <= longest_fed_line;) {
    const auto next = co_await feed->receive();
    if (!next || next->on != link::lane::output) break;
    unfinished += next->bytes;
    if (!next->bytes.contains('\n')) continue;
    auto rest = unfinished.substr(unfinished.rfind('\n') + 1);
    unfinished.swap(rest);
    const auto appended = co_await append(uid, std::move(rest));
    if (!appended) break;
  }
}

task<> journals::follow_link(std::string uid, std::shared_ptr<link::multiplexer> up) {
  const auto* pod = pods_->find(uid);
  if (pod == nullptr || !pod->pod().is_spooled() || pod->at() == tracking::stage::settled) co_return;
  ++copies_[uid].feeds;
  const os::on_exit count_off([this, &uid] {
    if (const auto copy = copies_.find(uid); copy != copies_.end()) --copy->second.feeds;
  });
  if (const auto reached = co_await append(uid, "")) {
    const link::request wanted{.what = link::purpose::journal, .after = *reached};
    const auto feed = co_await link::begin(std::move(up), wanted);
    if (feed) co_await read_feed(uid, *feed);
  }
}

}  // namespace interlink::transport
