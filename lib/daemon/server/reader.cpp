#include "daemon/server/reader.hpp"

#include "common/util/text.hpp"

namespace interlink::http {

namespace wire = boost::beast::http;

request_reader::request_reader(request& into, bool guarded) : request_(&into), guarded_(guarded) {
  into.headers.clear();
  into.session.clear();
  into.body.clear();
  header_limit(max_header_bytes);
  body_limit(guarded ? max_guarded_body_bytes : max_body_bytes);
}

std::expected<std::size_t, reply> request_reader::take(std::string_view bytes) {
  error_code error_message;
  std::size_t used = 0;
  // Step by step: in its eager mode the parser of Boost 1.83 overlooks a Content-Length above the limit.
  while (!error_message && !is_done() && used < bytes.size()) {
    used += put(boost::asio::const_buffer(bytes.data() + used, bytes.size() - used), error_message);
  }
  const auto refuse = [](unsigned status, std::string_view why) { return std::unexpected(error_reply(status, why)); };
  if (from_browser_) return refuse(403, "Origin: requests from web pages are refused");
  if (error_message == wire::error::body_limit)
    return refuse(413, cat("the body is larger than ", guarded_ ? "4 KiB" : "32 MiB"));
  if (error_message == wire::error::header_limit || (!is_done() && bytes.size() - used >= max_header_bytes)) {
    return refuse(431, "the header is larger than 16 KiB");
  }
  if (error_message && error_message != wire::error::need_more)
    return refuse(400, "the request is not valid HTTP: " + error_message.message());
  return used;
}

void request_reader::on_request_impl(wire::verb /*verb*/, text method, text target, int version,
                                     error_code& /*problem*/) {
  std::string_view rest = target;
  request_->method = method;
  request_->path = take_until(rest, '?');
  request_->query = rest;
  is_http11_ = version >= 11;
}

void request_reader::on_field_impl(wire::field name, text spelled, text value, error_code& /*problem*/) {
  if (guarded_) {
    auto& kept = request_->headers[lowercase(spelled)];
    kept += cat(kept.empty() ? "" : ",", value);
  }
  if (name == wire::field::origin && !guarded_) from_browser_ = true;
  if (name == wire::field::expect) expects_continue_ = true;
  if (name == wire::field::unknown && boost::beast::iequals(spelled, "InterLink-Http-Session"))
    request_->session = value.substr(0, 128);
}

std::size_t request_reader::on_body_impl(text part, error_code& /*problem*/) {
  request_->body.append(part.data(), part.size());
  return part.size();
}

}  // namespace interlink::http
