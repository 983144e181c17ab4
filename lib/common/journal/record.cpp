#include "common/journal/record.hpp"

#include <algorithm>
#include <boost/crc.hpp>

namespace interlink::journal {
namespace {

constexpr std::string_view record_version = "J1";
constexpr std::size_t block_size = 32 << 10;

std::string checksum(std::string_view bytes) {
  boost::crc_32_type sum;
  sum.process_bytes(bytes.data(), bytes.size());
  return to_hex(sum.checksum() | 1ULL << 32).substr(1);
}

/// Leaves `line` at the payload.
std::optional<record> read_head(std::string_view& line) {
  record head;
  bool good = take_until(line, ' ') == record_version;
  const auto take = [&]<class T>(T& member) {
    const auto value = good ? to_number<T>(take_until(line, ' ')) : std::nullopt;
    good = value.has_value();
    member = value.value_or(0);
  };
  take(head.at.attempt);
  take(head.at.sequence);
  take(head.time);
  const auto letter = take_until(line, ' ');
  good = good && (letter == "S" || letter == "L");
  head.what = letter == "S" ? kind::state : kind::log;
  take(head.container);
  take(head.run);
  take(head.offset);
  if (!good) return std::nullopt;
  return head;
}

}  // namespace

std::string to_line(const record& entry) {
  auto line = cat(record_version, " ", entry.at.attempt, " ", entry.at.sequence, " ", entry.time,
                  entry.what == kind::state ? " S " : " L ", entry.container, " ", entry.run, " ", entry.offset, " ");
  line.reserve(line.size() + entry.payload.size() + 256);
  for (const char c : entry.payload) {
    if (c == '\n' || c == '\\' || c == '\0') line += '\\';
    line += c == '\n' ? 'n' : (c == '\0' ? '0' : c);
  }
  return line += cat(" ", checksum(line), "\n");
}

std::optional<record> peek(std::string_view line) { return read_head(line); }

std::optional<record> from_line(std::string_view line) {
  const auto last_space = line.rfind(' ');
  auto body = line.substr(0, last_space);
  if (last_space == std::string_view::npos || line.substr(last_space + 1) != checksum(body)) return std::nullopt;
  auto entry = read_head(body);
  while (entry && !body.empty()) {
    entry->payload += take_until(body, '\\');
    if (body.empty()) break;
    entry->payload += body[0] == 'n' ? '\n' : (body[0] == '0' ? '\0' : body[0]);
    body.remove_prefix(1);
  }
  return entry;
}

std::optional<std::string_view> forward_reader::next() {
  auto end = buffer_.find('\n', used_);
  while (end == std::string::npos) {
    // Zeros are what is left of records that were dropped to keep the cap.
    if (buffer_.size() - used_ > max_line || buffer_.find('\0', used_) != std::string::npos) {
      used_ = buffer_.size();
      return "";
    }
    buffer_.erase(0, used_);
    offset_ += std::exchange(used_, 0);
    const auto searched = buffer_.size();
    buffer_ += read_(offset_ + searched, block_size);
    if (buffer_.size() == searched) {
      buffer_.shrink_to_fit();
      return std::nullopt;
    }
    end = buffer_.find('\n', searched);
  }
  const auto start = std::exchange(used_, end + 1);
  return std::string_view(buffer_).substr(start, end - start);
}

std::optional<std::string_view> backward_reader::next() {
  for (;;) {
    const auto rest = std::string_view(buffer_).substr(0, unread_);
    const auto newline = rest.rfind('\n');
    const bool first_line = newline == std::string_view::npos;
    if (!first_line || offset_ <= begin_ || rest.size() > max_line) {
      if (rest.empty()) return std::nullopt;
      unread_ = first_line ? 0 : newline;
      line_offset_ = offset_ + (newline + 1);
      return rest.substr(newline + 1);
    }
    const auto count = std::min<std::uint64_t>(std::max(block_size, rest.size()), offset_ - begin_);
    offset_ -= count;
    auto earlier = read_(offset_, count);
    if (earlier.size() != count) return std::nullopt;
    if (earlier.starts_with('\0')) begin_ = offset_;
    buffer_ = std::move(earlier.append(rest));
    unread_ = buffer_.size();
  }
}

std::optional<snapshot> latest_snapshot(const byte_source& read, std::uint64_t begin, std::uint64_t end,
                                        std::uint32_t attempt) {
  backward_reader lines(read, std::max(begin, end - std::min<std::uint64_t>(end, 2 * max_line)), end);
  while (const auto line = lines.next()) {
    const auto head = peek(*line);
    const auto entry =
        head && head->what == kind::state && head->at.attempt <= attempt ? from_line(*line) : std::nullopt;
    if (!entry) continue;
    if (auto state = decode(entry->payload)) return std::move(*state);
  }
  return std::nullopt;
}

}  // namespace interlink::journal
