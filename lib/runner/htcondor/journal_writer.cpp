#include "runner/htcondor/journal_writer.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

namespace interlink::runner {
namespace {

constexpr std::size_t backlog = 64 << 10;
/// Several times the snapshot interval, so that the newest snapshot is never dropped.
constexpr std::size_t stalled_backlog = 2 << 20;
constexpr duration stall_timeout = 3s;
constexpr int append_flags = O_RDWR | O_CREAT | O_APPEND;

/// Whether the pipe holds bytes that someone may still read.
bool awaits_reader(int pipe) {
  pollfd state{.fd = pipe};
  struct stat status{};
  int unread = 0;
  return fstat(pipe, &status) == 0 && S_ISFIFO(status.st_mode) && poll(&state, 1, 0) == 0 &&
         ioctl(pipe, FIONREAD, &unread) == 0 && unread > 0;
}

/// The records in the next stretch of the file that come after `last`, which is moved on.
std::string next_records(journal::forward_reader& lines, journal::position& last) {
  std::string records;
  for (const auto end = lines.offset() + backlog; lines.offset() < end;) {
    const auto line = lines.next();
    if (!line) break;
    const auto head = journal::peek(*line);
    if (!head || head->at <= last) continue;
    last = head->at;
    records.append(*line).append("\n");
  }
  return records;
}

}  // namespace

journal_writer::journal_writer(const job& self, io::file streamed)
    : path_(self.journal_path()),
      cap_(std::max<std::uint64_t>(self.plan.max_log_bytes, stalled_backlog)),
      at_{.attempt = self.attempt} {
  if (self.plan.spooled) {
    file_ = io::open(path_, append_flags).value_or(io::file());
  } else {
    pipe_ = io::stream(std::move(streamed));
  }
  // An earlier attempt may have ended in the middle of a line.
  add("\n");
}

const journal::snapshot& journal_writer::add_state(journal::snapshot state) {
  ++at_.sequence;
  last_state_ = std::move(state);
  last_state_.at = at_;
  since_state_ = 0;
  last_state_line_ = journal::to_line(
      {.at = at_, .time = wall_now(), .what = journal::kind::state, .payload = journal::encode(last_state_)});
  add(last_state_line_);
  state_added_.notify_all();
  return last_state_;
}

void journal_writer::add_log(std::uint32_t container, std::uint32_t run, std::uint64_t offset, std::string bytes) {
  ++at_.sequence;
  auto line = journal::to_line({at_, wall_now(), journal::kind::log, container, run, offset, std::move(bytes)});
  since_state_ += line.size();
  add(std::move(line));
  if (since_state_ >= journal::snapshot_interval) add_state(last_state_);
}

void journal_writer::add(std::string line) {
  if (file_) return append_to_file(line);
  queued_ += line.size();
  queue_.push_back(std::move(line));
  for (; queued_ > stalled_backlog && queue_.size() > 1; queue_.pop_front()) queued_ -= queue_.front().size();
  if (std::exchange(sending_, true)) return;
  last_progress_ = steady_now();
  tasks_.supervise("the journal", [this] { return send_queue(); });
}

void journal_writer::append_to_file(const std::string& line) {
  file_grew_.notify_all();
  const bool has_room = !is_file_broken_ && (file_.size() + line.size() <= cap_ || shorten_file());
  if (!has_room || !file_.write(line)) start_file_anew(line);
}

/// For a full disk. The pod's state matters more than its old output.
void journal_writer::start_file_anew(const std::string& line) {
  ++file_cuts_;
  const bool has_state = ftruncate(file_.get(), 0) == 0 && file_.write(last_state_line_);
  is_file_broken_ = !has_state || (line != last_state_line_ && !file_.write(line));
}

/// Keeps the newer half, or as much as the disk has room for, provided that this includes a snapshot.
bool journal_writer::shorten_file() {
  for (auto bytes = cap_ / 2; bytes >= 2 * journal::snapshot_interval; bytes /= 2) {
    if (replace_with_tail(bytes)) return true;
  }
  return false;
}

/// The file is replaced whole, since the starter may be reading it. After a failure it is as it was.
bool journal_writer::replace_with_tail(std::uint64_t bytes) {
  const auto draft_path = path_ + ".new";
  auto draft = io::open(draft_path, append_flags | O_TRUNC);
  bool is_whole = draft.has_value();
  const auto size = file_.size();
  for (auto at = size - std::min(size, bytes); is_whole && at < size; at += backlog) {
    const auto chunk = file_.read_at(at, backlog);
    is_whole = chunk.size() == std::min<std::uint64_t>(backlog, size - at) && draft->write(chunk);
  }
  if (!is_whole || rename(draft_path.c_str(), path_.c_str()) != 0) {
    unlink(draft_path.c_str());
    return false;
  }
  ++file_cuts_;
  file_ = std::move(*draft);
  return true;
}

task<> journal_writer::send_queue() {
  while (!queue_.empty()) {
    auto line = std::move(queue_.front());
    queue_.pop_front();
    queued_ -= line.size();
    co_await pipe_.write(std::move(line));
    last_progress_ = steady_now();
    progressed_.notify_all();
  }
  sending_ = false;
}

task<> journal_writer::await_room() {
  while (queued_ > backlog && steady_now() < last_progress_ + stall_timeout)
    co_await progressed_.wait_until(last_progress_ + stall_timeout);
}

task<> journal_writer::feed_states(link::stream_ptr peer, journal::position sent) {
  while (peer->is_open()) {
    if (last_state_.at > sent) {
      sent = last_state_.at;
      co_await peer->send(link::channel::output, last_state_line_);
    } else if (is_complete_) {
      co_return;
    } else {
      co_await state_added_.wait_until(steady_now() + 10s);
    }
  }
}

task<> journal_writer::feed(link::stream_ptr peer, journal::position sent) {
  if (!file_) co_return co_await feed_states(std::move(peer), sent);
  const byte_source read = [this](std::uint64_t offset, std::size_t count) { return file_.read_at(offset, count); };
  journal::forward_reader lines(read, 0);
  for (auto cuts = file_cuts_; peer->is_open();) {
    if (std::exchange(cuts, file_cuts_) != file_cuts_) lines = journal::forward_reader(read, 0);
    const auto start = lines.offset();
    auto batch = next_records(lines, sent);
    if (!batch.empty()) {
      co_await peer->send(link::channel::output, std::move(batch));
    } else if (lines.offset() != start) {
      co_await io::yield();
    } else if (is_complete_) {
      co_return;
    } else {
      co_await file_grew_.wait_until(steady_now() + 10s);
    }
  }
}

task<> journal_writer::flush() {
  // The containers' files may have gone since, and made room.
  if (is_file_broken_) start_file_anew(last_state_line_);
  is_complete_ = true;
  state_added_.notify_all();
  file_grew_.notify_all();
  const auto deadline = steady_now() + max_absence;
  while (sending_ && steady_now() < deadline) co_await progressed_.wait_until(deadline);
  pipe_.close_at(deadline);
  // The starter may not empty the pipe once the job has gone.
  for (duration pause = 500us; awaits_reader(pipe_.descriptor()); pause = std::min<duration>(2 * pause, 200ms))
    co_await io::sleep_for(pause);
}

}  // namespace interlink::runner
