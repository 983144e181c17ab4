#include "common/link/messages.hpp"

#include "common/util/bytes.hpp"
#include "common/util/stored.hpp"

namespace interlink::link {
namespace {

constexpr duration request_timeout = 30s;

}  // namespace

task<result<stream_ptr>> begin(std::shared_ptr<multiplexer> link, request message) {
  auto text = stored::encode(message);
  if (text.size() > max_payload) co_return fail("the command is longer than 32 KiB", fault::malformed);
  const bool is_for_bulk = message.what == request_type::exec || message.what == request_type::forward;
  auto opened = link->open(is_for_bulk ? large_window : small_window);
  if (!opened) co_return opened;
  const bool is_sent = co_await (*opened)->send(channel::request, std::move(text), steady_now() + request_timeout);
  if (!is_sent) co_return fail("the link takes no request", fault::unavailable);
  co_return opened;
}

task<result<request>> receive_request(stream_ptr peer) {
  const auto first = co_await peer->receive(steady_now() + request_timeout);
  auto message = first && first->on == channel::request ? stored::decode<request>(first->bytes) : fail("");
  if (!message) co_return fail("the request is not one that this release knows", fault::malformed);
  co_return message;
}

task<> finish(stream_ptr peer, outcome last) {
  last.error_message = one_line(last.error_message);
  co_await peer->send(channel::outcome, stored::encode(last));
  peer->close();
}

outcome outcome_in(const std::optional<chunk>& last) {
  if (!last) return {.error_message = "the link to the pod was lost, or the pod has ended"};
  auto decoded = last->on == channel::outcome ? stored::decode<outcome>(last->bytes) : fail("");
  if (!decoded) return {.error_message = "the pod's runner has sent nonsense"};
  decoded->error_message = one_line(decoded->error_message);
  return std::move(*decoded);
}

std::string encode(terminal_size size) {
  std::string bytes;
  append_big_endian(bytes, size.columns, 2);
  append_big_endian(bytes, size.rows, 2);
  return bytes;
}

terminal_size read_terminal_size(std::string_view bytes) {
  const auto columns = read_big_endian<std::uint16_t>(take_front(bytes, 2));
  return {columns, read_big_endian<std::uint16_t>(bytes)};
}

}  // namespace interlink::link
