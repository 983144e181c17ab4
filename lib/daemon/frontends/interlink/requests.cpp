#include "daemon/frontends/interlink/requests.hpp"

#include <boost/json/basic_parser_impl.hpp>

namespace interlink::api {
namespace {

/// A Boost.JSON handler that keeps `[*].metadata.uid`.
class uid_collector {
 public:
  using error_code = boost::system::error_code;
  using text = json::string_view;
  static constexpr std::size_t max_object_size = SIZE_MAX;
  static constexpr std::size_t max_array_size = SIZE_MAX;
  static constexpr std::size_t max_key_size = SIZE_MAX;
  static constexpr std::size_t max_string_size = SIZE_MAX;

  strings uids;
  bool is_list_of_objects = true;

  bool on_object_begin(error_code& /*failure*/) {
    if (++depth_ == 2) uids.emplace_back();
    return check(depth_ >= 2 && uids.size() <= 1'000'000);
  }
  bool on_array_begin(error_code& /*failure*/) { return check(++depth_ != 2); }
  bool on_object_end(std::size_t /*size*/, error_code& /*failure*/) { return leave(); }
  bool on_array_end(std::size_t /*size*/, error_code& /*failure*/) { return leave(); }

  bool on_key_part(text part, std::size_t /*size*/, error_code& /*failure*/) {
    if (depth_ <= 3) key_.append(part.data(), part.size());
    return true;
  }
  bool on_key(text last, std::size_t /*size*/, error_code& /*failure*/) {
    if (depth_ > 3) return true;
    const auto key = key_.empty() ? std::string_view(last) : key_.append(last.data(), last.size());
    if (depth_ == 2) in_metadata_ = key == "metadata";
    at_uid_ = depth_ == 3 && in_metadata_ && key == "uid";
    if (at_uid_) uids.back().clear();
    key_.clear();
    return true;
  }
  bool on_string_part(text part, std::size_t /*size*/, error_code& /*failure*/) {
    if (at_uid_ && depth_ == 3) uids.back().append(part.data(), part.size());
    return scalar();
  }
  bool on_string(text last, std::size_t size, error_code& failure) { return on_string_part(last, size, failure); }

  bool on_int64(std::int64_t /*value*/, text /*source*/, error_code& /*failure*/) { return scalar(); }
  bool on_uint64(std::uint64_t /*value*/, text /*source*/, error_code& /*failure*/) { return scalar(); }
  bool on_double(double /*value*/, text /*source*/, error_code& /*failure*/) { return scalar(); }
  bool on_bool(bool /*value*/, error_code& /*failure*/) { return scalar(); }
  // Go writes an empty list as null.
  bool on_null(error_code& /*failure*/) { return check(depth_ != 1); }
  static bool on_number_part(text /*part*/, error_code& /*failure*/) { return true; }
  static bool on_comment_part(text /*part*/, error_code& /*failure*/) { return true; }
  static bool on_comment(text /*part*/, error_code& /*failure*/) { return true; }
  static bool on_document_begin(error_code& /*failure*/) { return true; }
  static bool on_document_end(error_code& /*failure*/) { return true; }

 private:
  bool check(bool fits) { return is_list_of_objects = fits; }
  bool scalar() { return check(depth_ >= 2); }
  bool leave() {
    at_uid_ = false;
    --depth_;
    return true;
  }

  std::string key_;
  int depth_ = 0;
  bool in_metadata_ = false;
  bool at_uid_ = false;
};

}  // namespace

result<strings> read_status_uids(std::string_view body) {
  if (body.empty()) return strings();
  json::parse_options options;
  options.max_depth = max_json_depth;
  json::basic_parser<uid_collector> parser(options);
  boost::system::error_code failure;
  const auto used = parser.write_some(false, body.data(), body.size(), failure);
  auto& found = parser.handler();
  if (!found.is_list_of_objects) return fail("the body must be a list of Pods", fault::malformed);
  if (failure || used != body.size())
    return fail("not valid JSON: " + (failure ? failure.message() : "extra data"), fault::malformed);
  if (const auto blank = std::ranges::find(found.uids, ""); blank != found.uids.end()) {
    return fail(cat("[", blank - found.uids.begin(), "].metadata.uid: is required"), fault::malformed);
  }
  return std::move(found.uids);
}

result<pods::log_request> read_log_request(std::string_view body, timestamp now) {
  return parse_json(body).and_then([now](const json::value& document) {
    return try_parse([&] {
      const field top(document, "");
      const auto options = top["Opts"];
      const auto count = [&](std::string_view name) {
        return static_cast<std::uint64_t>(options[name].number(0, 0, INT64_MAX));
      };
      auto since = parse_time(options["SinceTime"].text("0001-01-01T00:00:00Z"));
      if (!since) options["SinceTime"].refuse("is not an RFC 3339 time");
      if (const auto seconds = options["SinceSeconds"].number(0); seconds > 0)
        since = std::max(*since, now - (seconds * one_second));
      return pods::log_request{.uid = top["PodUID"].required_text(),
                               .container = top["ContainerName"].required_text(),
                               .options = {count("Tail"), count("Bytes"), *since, options["Timestamps"].flag()},
                               .previous = options["Previous"].flag(),
                               .follow = options["Follow"].flag()};
    });
  });
}

}  // namespace interlink::api
