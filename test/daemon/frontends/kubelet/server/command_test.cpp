#include "daemon/frontends/kubelet/server/remote_command.hpp"
#include "support/loopback.hpp"
#include "support/metric_value.hpp"
#include "support/property.hpp"

using namespace interlink;

namespace {

/// An exec with stdin, of which the test is the API server.
struct exec_call {
  explicit exec_call(links::session_opener open_session) {
    io::stream accepted;
    std::tie(caller, accepted) = listener.connect();
    const auto peer = std::make_shared<io::connection>(accepted);
    tasks.spawn("a test", links::serve_command(&tasks, {.input = true}, std::move(open_session), peer, ""));
  }

  /// Returns once the stream has been accepted.
  void open_stream(std::uint32_t id, const std::string& type) {
    const auto fields = std::string(6, '\0') + headers.write({{"streamtype", type}});
    io::run(caller.write(links::spdy::control_frame(links::spdy::control_type::syn_stream, id, fields)));
    received += io::run(caller.read());
  }

  /// Reads until `text` has come, or the connection has ended.
  bool receives(std::string_view text) {
    while (!received.contains(text)) {
      const auto bytes = io::run(caller.read());
      if (bytes.empty()) return false;
      received += bytes;
    }
    return true;
  }

  loopback_listener listener;
  io::stream caller;
  links::spdy::header_codec headers{links::spdy::header_codec::direction::writing};
  std::string received;
  io::task_group tasks;
};

task<result<link::stream_ptr>> opened_as(result<link::stream_ptr> outcome) { co_return outcome; }

}  // namespace

TEST_CASE("a command starts only once the caller has made all its streams") {
  int starts = 0;
  exec_call call([&starts] {
    ++starts;
    return opened_as(fail("no such luck"));
  });
  call.open_stream(1, "error");
  CHECK(starts == 0);
  call.open_stream(3, "stdin");
  CHECK((call.receives("no such luck") && starts == 1));
}

TEST_CASE("a command whose input is reset is stopped, and is not told that the input has ended") {
  link::stream_ptr in_the_pod;
  const auto daemon = std::make_shared<link::multiplexer>();
  const auto runner =
      std::make_shared<link::multiplexer>([&](link::stream_ptr opened) { in_the_pod = std::move(opened); });
  exec_call call([daemon] { return opened_as(daemon->open(link::large_window)); });
  call.open_stream(1, "error");
  call.open_stream(3, "stdin");
  io::run(call.caller.write(links::spdy::control_frame(links::spdy::control_type::reset, 3, std::string(4, '\0'))));
  REQUIRE(run_until([&] { return runner->take_input(daemon->take_output()) && in_the_pod && !in_the_pod->is_open(); }));
  CHECK_FALSE(io::run(in_the_pod->receive()));
}

TEST_CASE("an exception in a session closes its connection, and is counted") {
  const auto before = metric_value("interlink_exceptions_total");
  exec_call call([]() -> task<result<link::stream_ptr>> { throw std::logic_error("a bug"); });
  call.open_stream(1, "error");
  call.open_stream(3, "stdin");
  CHECK_FALSE(call.receives("Success"));
  CHECK(run_until([&] { return metric_value("interlink_exceptions_total") == before + 1; }));
}
