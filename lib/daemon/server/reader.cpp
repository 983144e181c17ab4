#include "daemon/server/reader.hpp"

#include "common/util/text.hpp"

namespace interlink::http {

namespace wire = boost::beast::http;

request_reader::request_reader(request& into, bool requires_auth) : request_(&into), requires_auth_(requires_auth) {
  into.headers.clear();
  into.session.clear();
  into.body.clear();
  header_limit(max_header_bytes);
  body_limit(requires_auth ? max_unauthenticated_body_bytes : max_body_bytes);
}

std::expected<std::size_t, reply> request_reader::feed(std::string_view bytes) {
  error_code failure;
  std::size_t used = 0;
  // Step by step: in its eager mode the parser of Boost 1.83 overlooks a Content-Length above the limit.
  while (!failure && !is_done() && used < bytes.size()) {
    used += put(boost::asio::const_buffer(bytes.data() + used, bytes.size() - used), failure);
  }
  const auto refuse = [](unsigned status, std::string_view message) {
    return std::unexpected(error_reply(status, message));
  };
  if (from_browser_) return refuse(403, "Origin: requests from web pages are refused");
  if (failure == wire::error::body_limit)
    return refuse(413, cat("the body is larger than ", requires_auth_ ? "4 KiB" : "32 MiB"));
  if (failure == wire::error::header_limit || (!is_done() && bytes.size() - used >= max_header_bytes)) {
    return refuse(431, "the header is larger than 16 KiB");
  }
  if (failure && failure != wire::error::need_more)
    return refuse(400, "the request is not valid HTTP: " + failure.message());
  return used;
}

void request_reader::on_request_impl(wire::verb /*verb*/, text method, text target, int version,
                                     error_code& /*failure*/) {
  std::string_view rest = target;
  request_->method = method;
  request_->path = take_until(rest, '?');
  request_->query = rest;
  is_http11_ = version >= 11;
}

void request_reader::on_field_impl(wire::field name, text name_text, text value, error_code& /*failure*/) {
  if (requires_auth_) {
    auto& joined = request_->headers[lowercase(name_text)];
    joined += cat(joined.empty() ? "" : ",", value);
  }
  if (name == wire::field::origin && !requires_auth_) from_browser_ = true;
  if (name == wire::field::expect) expects_continue_ = true;
  if (name == wire::field::unknown && boost::beast::iequals(name_text, "InterLink-Http-Session"))
    request_->session = value.substr(0, 128);
}

std::size_t request_reader::on_body_impl(text part, error_code& /*failure*/) {
  request_->body.append(part.data(), part.size());
  return part.size();
}

}  // namespace interlink::http
