#include <catch2/catch_test_macros.hpp>

#include "common/io/task_group.hpp"
#include "daemon/tls/connection.hpp"
#include "support/loopback.hpp"

using namespace interlink;

namespace {

task<> answer_handshake(tls::identity own, io::stream socket) {
  (void)co_await tls::connection::accept(tls::context::for_server(own).value(), std::move(socket));
}

bool is_trusted(const tls::identity& server, const std::string& host, const std::string& pinned,
                const std::string& authorities) {
  const auto [caller, accepted] = loopback_listener().connect();
  io::task_group tasks;
  tasks.spawn("a test", answer_handshake(server, accepted));
  const auto trust = tls::context::for_pinned_server(pinned, authorities).value();
  return io::run(tls::connection::connect(trust, caller, host)).has_value();
}

}  // namespace

TEST_CASE("a pinned certificate is trusted under any name, and another only by its authority and its name") {
  const auto daemon = tls::make_self_signed("daemon.test").value();
  const auto ingress = tls::make_self_signed("ingress.test").value();
  const auto impostor = tls::make_self_signed("daemon.test").value();
  CHECK(is_trusted(daemon, "other.test", daemon.certificate, ""));
  CHECK(is_trusted(daemon, "other.test", daemon.certificate, ingress.certificate));
  CHECK(is_trusted(ingress, "ingress.test", daemon.certificate, ingress.certificate));
  CHECK_FALSE(is_trusted(ingress, "other.test", daemon.certificate, ingress.certificate));
  CHECK_FALSE(is_trusted(ingress, "ingress.test", daemon.certificate, ""));
  CHECK_FALSE(is_trusted(impostor, "daemon.test", daemon.certificate, ingress.certificate));
  CHECK_FALSE(tls::context::for_pinned_server("no certificate", ""));
}
