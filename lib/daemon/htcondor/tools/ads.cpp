#include "daemon/htcondor/tools/ads.hpp"

#include <strings.h>

#include <array>
#include <boost/json/monotonic_resource.hpp>
#include <cmath>

namespace interlink::condor {

const json::value* ad::find(std::string_view name) const {
  for (const auto& member : *attributes_) {
    if (member.key().size() == name.size() && strncasecmp(member.key().data(), name.data(), name.size()) == 0) {
      return &member.value();
    }
  }
  return nullptr;
}

std::string ad::text(std::string_view name) const {
  const auto* value = find(name);
  if (value == nullptr || !value->is_string() || value->get_string().starts_with("/Expr(")) return {};
  return std::string(value->get_string());
}

std::optional<std::int64_t> ad::number(std::string_view name) const {
  const auto* value = find(name);
  if (value != nullptr && value->is_int64()) return value->get_int64();
  if (value == nullptr || !value->is_double() || !(std::abs(value->get_double()) < 9e18)) return std::nullopt;
  return static_cast<std::int64_t>(value->get_double());
}

bool ad::flag(std::string_view name) const {
  const auto* value = find(name);
  return value != nullptr && value->is_bool() && value->get_bool();
}

void ad_reader::feed(std::string_view bytes) {
  constexpr std::size_t largest_ad = 4 << 20;
  for (const char c : bytes) {
    if (broken_) return;
    if (depth_ < 2) {
      const bool opens = c == (depth_ == 0 ? '[' : '{');
      const bool closes = depth_ == 1 && c == ']';
      depth_ += static_cast<int>(opens) - static_cast<int>(closes);
      broken_ = !opens && !closes && !std::string_view(", \t\r\n").contains(c);
      current_ = depth_ == 2 ? "{" : "";
      continue;
    }
    current_ += c;
    broken_ = current_.size() > largest_ad;
    if (in_string_) {
      in_string_ = escaped_ || c != '"';
      escaped_ = !escaped_ && c == '\\';
    } else if (c == '"') {
      in_string_ = true;
    } else if (c == '{') {
      ++depth_;
    } else if (c == '}' && --depth_ == 1) {
      finish_ad();
    }
  }
}

void ad_reader::finish_ad() {
  std::array<unsigned char, 8192> namespace_name;
  json::monotonic_resource arena(namespace_name.data(), namespace_name.size());
  const auto parsed = parse_json(current_, &arena).or_else([&](const error& /*cause*/) {
    // HTCondor passes on whatever bytes a hold reason had.
    return parse_json(valid_utf8(current_), &arena);
  });
  broken_ = !parsed;
  if (parsed) sink_(ad(parsed->get_object()));
}

}  // namespace interlink::condor
