#pragma once

#include "common/journal/record.hpp"

/// The log of one run of one container, as `kubectl logs` shows it.
namespace interlink::journal {

/// One run of one container, in one attempt of the job.
struct run_id {
  std::uint32_t attempt = 0;
  std::uint32_t container = 0;
  std::uint32_t run = 0;
  bool operator==(const run_id&) const = default;
};
BOOST_DESCRIBE_STRUCT(run_id, (), (attempt, container, run))

/// The log record on this line, if it is intact and belongs to `run`.
std::optional<record> log_record(std::string_view line, const run_id& run);

/// Zero means no limit.
struct log_options {
  std::uint64_t tail = 0;
  std::uint64_t bytes = 0;
  timestamp since = 0;
  bool timestamps = false;
};

/// Finds where the last lines begin, given a run's records from the newest back.
class tail_finder {
 public:
  explicit tail_finder(std::uint64_t lines) : lines_left_(lines) {}
  /// The offset in the run's output, once `entry` holds it.
  std::optional<std::uint64_t> take(const record& entry);

 private:
  std::uint64_t lines_left_;
  bool at_end_ = true;
};

/// Turns a run's records, oldest first, into its log from `offset` on: since, then the prefix, then the byte limit.
class log_formatter {
 public:
  log_formatter(log_options options, std::uint64_t offset) : options_(options), next_(offset) {}
  void take(const record& entry, std::string& out);
  /// Marks what is missing at the end of a run that is known to have written `size` bytes.
  void finish(std::uint64_t size, timestamp time, std::string& out);
  /// Whether the byte limit is reached.
  [[nodiscard]] bool full() const { return options_.bytes > 0 && sent_ >= options_.bytes; }

 private:
  void add_lines(std::string_view text, timestamp time, std::string& out);
  void add_bytes(std::string_view bytes, std::string& out);

  log_options options_;
  std::uint64_t next_;        // the offset in the run's output that is expected next
  std::uint64_t sent_ = 0;    // bytes, counted against the limit
  bool in_line_ = false;      // the last record ended without a newline
  bool line_wanted_ = false;  // the current line is not older than `since`
};

}  // namespace interlink::journal
