#include "runner/network/dial.hpp"

#include "common/http_client/client.hpp"
#include "common/io/system.hpp"
#include "common/link/handshake.hpp"
#include "common/link/upgrade.hpp"

namespace interlink::runner {
namespace {

constexpr duration dial_timeout = 15s;

}  // namespace

task<result<std::shared_ptr<io::connection>>> dial(plan::link_target target, std::uint32_t attempt,
                                                   std::string_view protocol) {
  const auto where = http_client::parse_url(target.url);
  if (!where || !where->secure) co_return fail("the link's URL is not one of TLS", fault::malformed);
  auto headers = link::upgrade_headers(protocol, target.secret);
  headers.emplace_back(link::pod_header, target.pod);
  headers.emplace_back(link::attempt_header, cat(attempt));
  http_client::request request{
      .where = *where,
      .headers = std::move(headers),
      .known = {target.certificate, target.authorities},
      .proxy = target.proxy.empty() ? http_client::proxy_for(*where, io::variable) : target.proxy,
      .deadline = steady_now() + dial_timeout};
  auto response = co_await http_client::response::fetch(std::move(request));
  if (!response) co_return fail(response.error().message, fault::unavailable);
  co_return co_await link::finish_upgrade(std::move(*response), protocol, http_client::authority(*where));
}

}  // namespace interlink::runner
