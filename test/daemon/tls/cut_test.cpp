#include "support/loopback.hpp"
#include "support/property.hpp"
#include "daemon/tls/connection.hpp"
#include "common/http_client/client.hpp"

using namespace interlink;

namespace {

task<> accept_tls(os::stream socket, std::shared_ptr<os::channel>* accepted) {
  const auto settings = tls::context::for_server(tls::make_self_signed("127.0.0.1").value()).value();
  const auto secured = co_await tls::channel::accept(settings, std::move(socket));
  *accepted = secured.value();
}

}  // namespace

TEST_CASE("a body that ends with its connection is whole only if that ends in order") {
  const loopback_listener listener;
  for (const bool is_secure : {false, true}) {
    for (const std::string_view ending : {"close", "reset", "half a record"}) {
      if (!is_secure && ending == "half a record") continue;
      INFO(ending << (is_secure ? " with TLS" : ""));
      const auto [caller, accepted] = listener.connect();
      const auto client = std::make_shared<web::connection>(caller);
      std::shared_ptr<os::channel> server;
      if (is_secure) {
        os::spawn(accept_tls(accepted, &server));
        REQUIRE(os::run(client->start_tls("127.0.0.1", web::trust::anyone)));
        // The client's last message of the handshake goes with its first write.
        os::run(client->write(""));
        REQUIRE(run_until([&] { return server != nullptr; }));
      } else {
        server = std::make_shared<os::channel>(accepted);
      }
      os::run(server->write("HTTP/1.0 200 OK\r\n\r\na part"));
      auto answer = os::run(web::response::fetch(client, {.where = {.host = "h", .target = "/"}})).value();
      REQUIRE(os::run(server->read()).starts_with("GET"));

      if (ending == "half a record") os::run(accepted.write("\x17\x03\x03"));
      if (ending == "reset") accepted.reset();
      accepted.close();
      CHECK(os::run(answer.read_up_to(100)).has_value() == (ending == "close"));
    }
  }
}
