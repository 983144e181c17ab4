#include "common/journal/log_view.hpp"

namespace interlink::journal {

std::optional<record> log_record(std::string_view line, const run_id& run) {
  const auto head = peek(line);
  if (!head || head->what != kind::log || run_id{head->at.attempt, head->container, head->run} != run)
    return std::nullopt;
  return from_line(line);
}

std::optional<std::uint64_t> tail_finder::take(const record& entry) {
  for (auto at = entry.payload.size(); at-- > 0;) {
    // The newline that ends the log starts no further line.
    if (!std::exchange(at_end_, false) && entry.payload[at] == '\n' && --lines_left_ == 0) return entry.offset + at + 1;
  }
  if (entry.offset == 0) return 0;
  return std::nullopt;
}

void log_formatter::take(const record& entry, std::string& out) {
  finish(entry.offset, entry.time, out);
  const auto seen = next_ - entry.offset;
  if (seen >= entry.payload.size()) return;
  add_lines(std::string_view(entry.payload).substr(seen), entry.time, out);
  next_ = entry.offset + entry.payload.size();
}

void log_formatter::finish(std::uint64_t size, timestamp time, std::string& out) {
  if (size <= next_) return;
  add_lines(cat(in_line_ ? "\n" : "", "[interlink-htcondor: ", size - next_, " bytes of output were dropped here]\n"),
            time, out);
  next_ = size;
}

void log_formatter::add_lines(std::string_view text, timestamp time, std::string& out) {
  const auto prefix = options_.timestamps ? format_precise_time(time) + " " : "";
  while (!text.empty()) {
    const auto line = text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1);
    if (!in_line_) line_wanted_ = time >= options_.since;
    if (line_wanted_ && !in_line_) add_bytes(prefix, out);
    if (line_wanted_) add_bytes(line, out);
    in_line_ = !line.ends_with('\n');
    text.remove_prefix(line.size());
  }
}

void log_formatter::add_bytes(std::string_view bytes, std::string& out) {
  if (options_.bytes > 0) bytes = bytes.substr(0, options_.bytes - sent_);
  sent_ += bytes.size();
  out += bytes;
}

}  // namespace interlink::journal
