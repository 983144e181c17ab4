#include "common/link/messages.hpp"

#include "common/util/bytes.hpp"
#include "common/util/stored.hpp"

namespace interlink::link {
namespace {

constexpr duration request_limit = 30s;

}  // namespace

task<result<stream_ptr>> begin(std::shared_ptr<multiplexer> link, request asked) {
  auto text = stored::encode(asked);
  if (text.size() > largest_payload) co_return fail("the command is longer than 32 KiB", fault::malformed);
  const bool is_for_bulk = asked.what == purpose::exec || asked.what == purpose::forward;
  auto opened = link->open(is_for_bulk ? large_window : small_window);
  if (!opened) co_return opened;
  const bool is_sent = co_await (*opened)->send(lane::request, std::move(text), steady_now() + request_limit);
  if (!is_sent) co_return fail("the link takes no request", fault::unavailable);
  co_return opened;
}

task<result<request>> receive_request(stream_ptr peer) {
  const auto first = co_await peer->receive(steady_now() + request_limit);
  auto asked = first && first->on == lane::request ? stored::decode<request>(first->bytes) : fail("");
  if (!asked) co_return fail("the request is not one that this release knows", fault::malformed);
  co_return asked;
}

task<> finish(stream_ptr peer, outcome last) {
  last.problem = one_line(last.problem);
  co_await peer->send(lane::outcome, stored::encode(last));
  peer->close();
}

outcome outcome_in(const std::optional<piece>& last) {
  if (!last) return {.problem = "the link to the pod was lost, or the pod has ended"};
  auto told = last->on == lane::outcome ? stored::decode<outcome>(last->bytes) : fail("");
  if (!told) return {.problem = "the pod's runner has sent nonsense"};
  told->problem = one_line(told->problem);
  return std::move(*told);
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
