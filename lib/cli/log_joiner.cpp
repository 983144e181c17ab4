#include "cli/log_joiner.hpp"

#include <algorithm>
#include <utility>

#include "common/util/text.hpp"

namespace interlink::cli {
namespace {

constexpr std::size_t max_held_line = 65536;
constexpr std::size_t max_stamp = 40;

}  // namespace

void log_joiner::read_stamp(std::string_view& bytes) {
  const auto end = std::min(bytes.find_first_of(" \n"), max_stamp - stamp_.size());
  stamp_ += bytes.substr(0, end);
  bytes.remove_prefix(std::min(end, bytes.size()));
  if (bytes.empty()) return;
  const auto time = bytes.starts_with(' ') ? parse_time(stamp_) : std::nullopt;
  repeated_ = time && *time <= printed_until_;
  if (time) {
    newest_ = std::max(newest_, *time);
    bytes.remove_prefix(1);
  }
  if (!repeated_) held_ = label_ + (time ? "" : stamp_);
  stamp_.clear();
  in_text_ = true;
}

std::string log_joiner::feed(std::string_view bytes) {
  std::string output;
  while (!bytes.empty()) {
    if (!in_text_) read_stamp(bytes);
    if (!in_text_) break;
    in_text_ = !bytes.contains('\n');
    const auto text = take_until(bytes, '\n');
    if (!repeated_) held_.append(text).append(in_text_ ? "" : "\n");
    if (!in_text_ || label_.empty() || held_.size() > max_held_line) output += std::exchange(held_, {});
  }
  return output;
}

std::string log_joiner::finish() {
  auto rest = std::exchange(held_, {});
  if (in_text_ && !repeated_ && !label_.empty()) rest += '\n';
  stamp_.clear();
  in_text_ = false;
  printed_until_ = newest_;
  return rest;
}

}  // namespace interlink::cli
