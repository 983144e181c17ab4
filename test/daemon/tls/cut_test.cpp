#include "common/http_client/client.hpp"
#include "common/io/task_group.hpp"
#include "daemon/tls/connection.hpp"
#include "support/loopback.hpp"
#include "support/property.hpp"

using namespace interlink;

namespace {

task<> accept_tls(io::stream socket, std::shared_ptr<io::connection>* accepted) {
  const auto settings = tls::context::for_server(tls::make_self_signed("127.0.0.1").value()).value();
  const auto secured = co_await tls::connection::accept(settings, std::move(socket));
  *accepted = secured.value();
}

}  // namespace

TEST_CASE("a body that ends with its connection is whole only if that ends in order") {
  const loopback_listener listener;
  for (const bool is_secure : {false, true}) {
    for (const std::string_view termination : {"close", "reset", "half a record"}) {
      if (!is_secure && termination == "half a record") continue;
      INFO(termination << (is_secure ? " with TLS" : ""));
      const auto [caller, accepted] = listener.connect();
      const auto client = std::make_shared<http_client::tls_connection>(caller);
      std::shared_ptr<io::connection> server;
      if (is_secure) {
        io::task_group tasks;
        tasks.spawn("a test", accept_tls(accepted, &server));
        REQUIRE(io::run(client->start_tls("127.0.0.1", http_client::trust::anyone)));
        // The client's last message of the handshake goes with its first write.
        io::run(client->write(""));
        REQUIRE(run_until([&] { return server != nullptr; }));
      } else {
        server = std::make_shared<io::connection>(accepted);
      }
      io::run(server->write("HTTP/1.0 200 OK\r\n\r\na part"));
      auto answer = io::run(http_client::response::fetch(client, {.where = {.host = "h", .target = "/"}})).value();
      REQUIRE(io::run(server->read()).starts_with("GET"));

      if (termination == "half a record") io::run(accepted.write("\x17\x03\x03"));
      if (termination == "reset") accepted.reset();
      accepted.close();
      CHECK(io::run(answer.read_up_to(100)).has_value() == (termination == "close"));
    }
  }
}
