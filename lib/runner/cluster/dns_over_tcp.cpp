#include "runner/cluster/dns_over_tcp.hpp"

#include "common/util/bytes.hpp"

namespace interlink::cluster {
namespace {

/// CoreDNS closes an idle connection after 8 s.
constexpr duration idle_timeout = 10s;
constexpr duration answer_timeout = 5s;

/// Empty if the stream ends first.
task<std::string> read_exactly(io::stream source, std::size_t size) {
  std::string bytes;
  while (bytes.size() < size) {
    const auto more = co_await source.read(size - bytes.size());
    if (more.empty()) co_return std::string();
    bytes += more;
  }
  co_return bytes;
}

task<std::string> read_message(io::stream source) {
  const auto size = co_await read_exactly(source, 2);
  co_return co_await read_exactly(source, read_big_endian(size));
}

std::string with_size(std::string_view message) {
  std::string bytes;
  append_big_endian(bytes, message.size(), 2);
  return bytes.append(message);
}

}  // namespace

task<> serve_dns_over_tcp(io::stream caller, dns_resolver resolve) {
  for (;;) {
    caller.close_at(steady_now() + idle_timeout);
    auto query = co_await read_message(caller);
    if (query.empty()) break;
    caller.close_at(instant::max());
    const auto answer = co_await resolve(std::move(query));
    if (answer.empty()) break;
    caller.close_at(steady_now() + idle_timeout);
    co_await caller.write(with_size(answer));
  }
  caller.close();
}

task<std::string> ask_over_tcp(io::stream server, std::string query) {
  server.close_at(steady_now() + answer_timeout);
  co_await server.write(with_size(query));
  auto answer = co_await read_message(server);
  server.close();
  co_return answer;
}

}  // namespace interlink::cluster
