#include "daemon/jobs/journals/journal_file.hpp"

#include <fcntl.h>
#include <unistd.h>

namespace interlink::journals {
namespace {

constexpr std::uint64_t room_ahead = 512 << 10;
constexpr int append_flags = O_RDWR | O_CREAT | O_APPEND;
constexpr std::size_t max_attempts_at_once = 16;

/// Where the last whole line of the range ends.
std::uint64_t end_of_lines(const byte_source& read, std::uint64_t begin, std::uint64_t end) {
  if (end == begin || read(end - 1, 1) == "\n") return end;
  journal::backward_reader lines(read, begin, end);
  return lines.next() ? lines.offset() : begin;
}

std::vector<journal::snapshot> last_of_each_attempt(const byte_source& read, std::uint64_t begin, std::uint64_t end) {
  std::vector<journal::snapshot> found;
  for (auto attempt = UINT32_MAX; attempt > 0 && found.size() < max_attempts_at_once;) {
    auto state = journal::latest_snapshot(read, begin, end, attempt);
    if (!state) break;
    attempt = std::clamp(state->at.attempt, 1U, attempt) - 1;
    found.insert(found.begin(), std::move(*state));
  }
  return found;
}

void preallocate(const std::string& path, std::uint64_t size, journal_update& found) {
  if (size + (room_ahead / 2) <= found.cursor.room_until) return;
  const auto file = io::open(path, O_WRONLY);
  const bool has_room = file && fallocate(file->get(), FALLOC_FL_KEEP_SIZE, static_cast<off_t>(size), room_ahead) == 0;
  found.lacks_room = !has_room && (errno == ENOSPC || errno == EDQUOT);
  if (!found.lacks_room) found.cursor.room_until = size + room_ahead;
}

journal::position last_position(const io::file& file) {
  journal::backward_reader lines(source_of(file), first_data(file), file.size());
  while (const auto line = lines.next()) {
    if (const auto entry = journal::from_line(*line)) return entry->at;
  }
  return {};
}

result<std::optional<journal::position>> append_new_records(const byte_source& from, const io::file& to,
                                                            const std::string& path, bool allow_gap) {
  auto reached = last_position(to);
  bool joined = allow_gap;
  std::string block = "\n";  // ends what a torn write has left
  journal::forward_reader lines(from, 0);
  while (const auto line = lines.next()) {
    const auto entry = journal::from_line(*line);
    if (!entry) continue;
    joined = joined || entry->at <= journal::position{std::max(reached.attempt, 1U), reached.sequence + 1};
    if (!joined) break;
    if (entry->at <= reached) continue;
    reached = entry->at;
    block.append(*line).append("\n");
    if (block.size() > 1 << 18 && !to.write(std::exchange(block, {}))) return io::system_failure("write", path);
  }
  if (!joined) return std::nullopt;
  if (block != "\n" && !to.write(block)) return io::system_failure("write", path);
  return reached;
}

}  // namespace

byte_source source_of(const io::file& file) {
  return [&file](std::uint64_t offset, std::size_t count) { return file.read_at(offset, count); };
}

std::uint64_t first_data(const io::file& file) {
  return static_cast<std::uint64_t>(std::max<off_t>(lseek(file.get(), 0, SEEK_DATA), 0));
}

result<> drop_oldest(const std::string& path, std::uint64_t keep) {
  const auto file = io::open(path, O_WRONLY);
  if (!file) return std::unexpected(file.error());
  const auto end = (file->size() - std::min(file->size(), keep)) / 65536 * 65536;
  if (end > 0 && fallocate(file->get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, static_cast<off_t>(end)) != 0) {
    return io::system_failure("punch a hole in", path);
  }
  return {};
}

journal_update read_journal(const std::string& path, journal_cursor from, std::uint64_t cap) {
  journal_update found{.cursor = from};
  const auto file = io::open(path, O_RDONLY);
  if (!file && file.error().kind != fault::not_found) found.error_message = file.error().message;
  const auto size = file ? file->size() : 0;
  if (!file || size == from.offset) return found;

  const auto begin = size < from.offset ? 0 : from.offset;
  const byte_source read = [&](std::uint64_t offset, std::size_t count) {
    auto bytes = file->read_at(offset, count);
    if (bytes.empty() && count > 0 && offset < size)
      found.error_message = io::system_failure("read", path).error().message;
    return bytes;
  };
  found.snapshots = last_of_each_attempt(read, begin, size);
  const auto end = end_of_lines(read, begin, size);
  if (!found.error_message.empty()) return {.cursor = from, .error_message = std::move(found.error_message)};
  found.cursor.offset = end;
  found.growth = end - begin;

  const bool has_ended = !found.snapshots.empty() && found.snapshots.back().done;
  if (!has_ended) preallocate(path, size, found);
  if (size > cap && size - first_data(*file) > cap) {
    if (const auto dropped = drop_oldest(path, cap - (cap / 8)); !dropped) found.trim_error = dropped.error().message;
  }
  return found;
}

result<std::optional<journal::position>> merge_journal(const std::string& chunk, const std::string& target,
                                                       bool allow_gap) {
  const auto from = io::open(chunk, O_RDONLY);
  if (!from) return std::unexpected(from.error());
  const auto to = io::open(target, append_flags);
  if (!to) return std::unexpected(to.error());
  unlink(chunk.c_str());
  auto reached = append_new_records(source_of(*from), *to, target, allow_gap);
  // Also for what the link has brought.
  if (reached && *reached && fdatasync(to->get()) != 0) return io::system_failure("write", target);
  return reached;
}

result<journal::position> append_to_journal(std::string_view lines, const std::string& target) {
  const auto to = io::open(target, append_flags);
  if (!to) return std::unexpected(to.error());
  const byte_source read = [lines](std::uint64_t offset, std::size_t count) {
    return std::string(lines.substr(std::min<std::size_t>(offset, lines.size()), count));
  };
  return append_new_records(read, *to, target, true).transform([](const auto& reached) { return *reached; });
}

}  // namespace interlink::journals
