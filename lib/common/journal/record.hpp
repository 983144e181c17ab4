#pragma once

#include <functional>

#include "common/journal/state.hpp"
#include "common/util/bytes.hpp"

/// A journal is text, one record a line:
///
///     J1 ATTEMPT SEQUENCE TIME KIND CONTAINER RUN OFFSET PAYLOAD CHECKSUM
///
/// The payload is escaped, so a reader finds its place from any byte, in either direction, and a container cannot
/// forge a record. A line that is torn, or has another version, is skipped.
namespace interlink::journal {

enum class kind : char { state = 'S', log = 'L' };

/// A snapshot is repeated after this much log, so that the end of any journal holds one.
inline constexpr std::size_t snapshot_interval = 256 << 10;
inline constexpr std::size_t max_line = 4 << 20;

/// One line of a journal.
struct record {
  position at;
  timestamp time = 0;
  kind what = kind::log;
  std::uint32_t container = 0;
  std::uint32_t run = 0;
  std::uint64_t offset = 0;  // how much the run had written before this payload, so that gaps show
  std::string payload;
  bool operator==(const record&) const = default;
};

/// With its newline.
std::string to_line(const record& entry);
/// Reads all but the payload and checks nothing, which is enough to pass over a record.
std::optional<record> peek(std::string_view line);
std::optional<record> from_line(std::string_view line);

/// Whole lines from a growing journal. A line is valid until the next call.
class forward_reader {
 public:
  forward_reader(byte_source read, std::uint64_t offset) : read_(std::move(read)), offset_(offset) {}
  /// Nothing at the present end; a later call may find more. What is too long for a record comes back as empty lines.
  std::optional<std::string_view> next();
  /// Where the next line starts.
  [[nodiscard]] std::uint64_t offset() const { return offset_ + used_; }

 private:
  byte_source read_;
  std::uint64_t offset_;
  std::string buffer_;
  std::size_t used_ = 0;
};

/// The lines between `begin` and `end`, last first.
class backward_reader {
 public:
  backward_reader(byte_source read, std::uint64_t begin, std::uint64_t end)
      : read_(std::move(read)), begin_(begin), offset_(end) {}
  std::optional<std::string_view> next();
  /// Where the line just returned starts.
  [[nodiscard]] std::uint64_t offset() const { return line_offset_; }

 private:
  byte_source read_;
  std::uint64_t begin_;
  std::uint64_t offset_;
  std::uint64_t line_offset_ = 0;
  std::string buffer_;
  std::size_t unread_ = 0;
};

/// The newest intact snapshot in the range from an attempt up to `attempt`, looking back a few MiB at most.
std::optional<snapshot> latest_snapshot(const byte_source& read, std::uint64_t begin, std::uint64_t end,
                                        std::uint32_t attempt = UINT32_MAX);

}  // namespace interlink::journal
