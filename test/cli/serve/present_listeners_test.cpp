#include "cli/serve/present_listeners.hpp"

#include "support/property.hpp"

using namespace interlink;

TEST_CASE("an active socket unit's addresses come from systemctl show") {
  const std::string listeners =
      "Listen=/run/a b.sock (Stream)\nListen=[::]:8000 (Stream)\nListen=127.0.0.1:1 (Stream)\nListen=[::]:2 "
      "(Datagram)\n";
  strings found;
  for (const auto& each : interlink::daemon::parse_socket_unit(listeners + "ActiveState=active\n"))
    found.push_back(each.text());
  CHECK(found == strings{"/run/a b.sock", "[::]:8000", "127.0.0.1:1"});
  CHECK(interlink::daemon::parse_socket_unit(listeners + "ActiveState=inactive\n").empty());
}
