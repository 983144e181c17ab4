#include "pods/journal_file.hpp"

#include <fcntl.h>
#include <unistd.h>

namespace interlink::pods {
namespace {

journal::position last_position(const os::file& file) {
  journal::backward_reader lines(source_of(file), first_data(file), file.size());
  while (const auto line = lines.next()) {
    if (const auto entry = journal::from_line(*line)) return entry->at;
  }
  return {};
}

}  // namespace

journal::source source_of(const os::file& file) {
  return [&file](std::uint64_t offset, std::size_t count) { return file.read_at(offset, count); };
}

std::uint64_t first_data(const os::file& file) {
  return static_cast<std::uint64_t>(std::max<off_t>(lseek(file.get(), 0, SEEK_DATA), 0));
}

std::uint64_t end_of_lines(const journal::source& read, std::uint64_t begin, std::uint64_t end) {
  if (end == begin || read(end - 1, 1) == "\n") return end;
  journal::backward_reader lines(read, begin, end);
  return lines.next() ? lines.offset() : begin;
}

result<> drop_oldest(const std::string& path, std::uint64_t keep) {
  const auto file = os::open(path, O_WRONLY);
  if (!file) return std::unexpected(file.error());
  const auto end = (file->size() - std::min(file->size(), keep)) / 65536 * 65536;
  if (end > 0 && fallocate(file->get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, static_cast<off_t>(end)) != 0) {
    return os::system_failure("punch a hole in", path);
  }
  return {};
}

result<std::optional<journal::position>> merge_journal(const std::string& piece, const std::string& target,
                                                       bool allow_gap) {
  const auto from = os::open(piece, O_RDONLY);
  if (!from) return std::unexpected(from.error());
  const auto to = os::open(target, O_RDWR | O_CREAT | O_APPEND);
  if (!to) return std::unexpected(to.error());
  unlink(piece.c_str());

  auto reached = last_position(*to);
  bool joined = allow_gap;
  std::string block = "\n";  // ends what a torn write has left
  journal::forward_reader lines(source_of(*from), 0);
  while (const auto line = lines.next()) {
    const auto entry = journal::from_line(*line);
    if (!entry) continue;
    joined = joined || entry->at <= journal::position{std::max(reached.attempt, 1U), reached.sequence + 1};
    if (!joined) break;
    if (entry->at <= reached) continue;
    reached = entry->at;
    block.append(*line).append("\n");
    if (block.size() > 1 << 18 && !to->write(std::exchange(block, {}))) return os::system_failure("write", target);
  }
  if (!joined) return std::nullopt;
  if (block != "\n" && (!to->write(block) || fdatasync(to->get()) != 0)) return os::system_failure("write", target);
  return reached;
}

}  // namespace interlink::pods
