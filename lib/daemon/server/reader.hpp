#pragma once

#include <boost/beast/http/basic_parser.hpp>
#include <boost/beast/version.hpp>

#include "daemon/server/message.hpp"

namespace interlink::http {

inline constexpr std::size_t max_header_bytes = 16 << 10;
inline constexpr std::size_t max_body_bytes = 32 << 20;
inline constexpr std::size_t max_unauthenticated_body_bytes = 4 << 10;

/// Beast's parser for one request, keeping only what the routes need. It reuses the strings of `into`.
class request_reader final : public boost::beast::http::basic_parser<true> {
 public:
  /// A request to a listener that `requires_auth` keeps its headers, and can have only a small body.
  explicit request_reader(request& into, bool requires_auth = false);

  /// Takes bytes and returns how many it used. The rest must be offered again, with more. A failure is the answer.
  std::expected<std::size_t, reply> feed(std::string_view bytes);
  [[nodiscard]] bool expects_continue() const { return expects_continue_; }
  /// Whether the client can take a chunked reply.
  [[nodiscard]] bool is_http11() const { return is_http11_; }

 private:
  using error_code = boost::system::error_code;
  using text = boost::beast::string_view;

  void on_request_impl(boost::beast::http::verb verb, text method, text target, int version,
                       error_code& failure) override;
  void on_field_impl(boost::beast::http::field name, text name_text, text value, error_code& failure) override;
#if BOOST_BEAST_VERSION >= 359
  void on_trailer_field_impl(boost::beast::http::field, text, text, error_code&) override {}
#endif
  std::size_t on_body_impl(text part, error_code& failure) override;
  std::size_t on_chunk_body_impl(std::uint64_t /*left*/, text part, error_code& failure) override {
    return on_body_impl(part, failure);
  }
  void on_response_impl(int /*code*/, text /*reason*/, int /*version*/, error_code& /*failure*/) override {}
  void on_header_impl(error_code& /*failure*/) override {}
  void on_body_init_impl(const boost::optional<std::uint64_t>& /*length*/, error_code& /*failure*/) override {}
  void on_chunk_header_impl(std::uint64_t /*size*/, text /*extensions*/, error_code& /*failure*/) override {}
  void on_finish_impl(error_code& /*failure*/) override {}

  request* request_;
  bool requires_auth_;
  bool expects_continue_ = false;
  bool from_browser_ = false;
  bool is_http11_ = false;
};

}  // namespace interlink::http
