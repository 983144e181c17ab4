#include "common/probe/checks.hpp"

#include <netinet/in.h>

#include <thread>

#include "common/io/files.hpp"
#include "common/probe/prober.hpp"
#include "support/loopback.hpp"
#include "support/property.hpp"

using namespace interlink;

namespace {

/// Answers every connection on a loopback port with the same bytes.
class canned_server {
 public:
  canned_server(std::string answer, bool hang_up) {
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    REQUIRE((bind(listener_.get(), generic, size) == 0 && listen(listener_.get(), 16) == 0 &&
             getsockname(listener_.get(), generic, &size) == 0));
    port = ntohs(address.sin_port);
    thread_ = std::jthread([this, answer = std::move(answer), hang_up] {
      while (const io::file peer{accept(listener_.get(), nullptr, nullptr)}) {
        ++requests;
        std::array<char, 4096> request{};
        recv(peer.get(), request.data(), request.size() - 1, 0);
        last_request = request.data();
        send(peer.get(), answer.data(), answer.size(), MSG_NOSIGNAL);
        if (hang_up) shutdown(peer.get(), SHUT_WR);
        while (recv(peer.get(), request.data(), request.size(), 0) > 0) continue;
      }
    });
  }
  ~canned_server() { shutdown(listener_.get(), SHUT_RDWR); }

  std::uint16_t port;
  std::atomic<int> requests = 0;
  std::string last_request;

 private:
  io::file listener_{socket(AF_INET, SOCK_STREAM, 0)};
  std::jthread thread_;
};

probe::outcome probe_against(const std::string& answer, bool hang_up = false, duration limit = 60s) {
  const canned_server server(answer, hang_up);
  return io::run(
      probe::check_network({.kind = k8s::mechanism::http, .port = server.port}, {"127.0.0.1"}, steady_now() + limit));
}

task<probe::outcome> fail_at_once(k8s::handler /*action*/, instant /*deadline*/) {
  co_return probe::outcome{probe::grade::error};
}  // NOLINT(performance-unnecessary-value-param)

}  // namespace

TEST_CASE("an HTTP probe grades answers as the kubelet does") {
  using probe::grade;
  CHECK(probe_against("HTTP/1.1 103 Hints\r\n\r\nHTTP/1.1 204 None\r\n\r\n").result == grade::success);
  CHECK(probe_against("HTTP/1.0 399 Odd\r\n\r\nbody", true).result == grade::success);
  CHECK(
      probe_against("HTTP/1.1 302 Found\r\nLocation: http://elsewhere.invalid/\r\nContent-Length: 0\r\n\r\n").result ==
      grade::success);
  CHECK(probe_against("HTTP/1.1 200 OK\r\nContent-Length: 999999999999\r\n\r\n" + std::string(20'000, 'x')).result ==
        grade::success);
  CHECK(probe_against("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nshort", true).result == grade::error);
  CHECK(probe_against("HTTP/1.1 400 Bad\r\nContent-Length: 6\r\n\r\nsecret").message ==
        "HTTP probe failed with statuscode: 400");
  CHECK(
      probe_against("HTTP/1.1 302 Found\r\nLocation: /\r\nContent-Length: 0\r\n\r\n").message.contains("10 redirects"));
  CHECK(probe_against("SSH-2.0-server\r\n\r\n").result == grade::failure);
  CHECK(probe_against("", false, 50ms).result == grade::failure);
}

TEST_CASE("a probe's headers replace the defaults") {
  const canned_server server("HTTP/1.1 204 None\r\n\r\n", false);
  const k8s::handler action{.kind = k8s::mechanism::http,
                            .port = server.port,
                            .path = "/a b#c",
                            .headers = {{"accept", ""}, {"X", "1"}, {"X", "2"}, {"user-agent", "me"}}};
  io::run(probe::check_network(action, {"127.0.0.1"}, steady_now() + 60s));
  CHECK(server.last_request == cat("GET /a%20b HTTP/1.1\r\nHost: 127.0.0.1:", server.port,
                                   "\r\nX: 1\r\nX: 2\r\nuser-agent: me\r\nConnection: close\r\n\r\n"));
}

TEST_CASE("an HTTPS hook that is answered in plain HTTP tries that, and takes any status") {
  const canned_server server("HTTP/1.1 500 Oops\r\nContent-Length: 0\r\n\r\n", false);
  const k8s::handler hook{.kind = k8s::mechanism::https, .port = server.port};
  CHECK(io::run(probe::call_http_hook(hook, {"127.0.0.1"}, steady_now() + 60s)).result == probe::grade::success);
  CHECK(server.requests == 2);
}

TEST_CASE("a prober tries a check that errs three times, and leaves nothing behind") {
  const auto tries = std::make_shared<int>(0);
  io::auto_reset_event reported;
  probe::prober::host callbacks{.check =
                                    [tries](k8s::handler action, instant deadline) {
                                      ++*tries;
                                      return fail_at_once(std::move(action), deadline);
                                    },
                                .on_change = [&](const journal::probe_results& /*found*/) { reported.notify(); }};
  const k8s::probe slow{.period = 3600};
  auto running = std::make_unique<probe::prober>(
      probe::gate({.readiness = slow, .liveness = slow}, steady_now(), steady_now()), std::move(callbacks));
  io::run(reported.wait_until());
  CHECK(*tries == 3);
  running.reset();
  CHECK(run_until([&] { return tries.use_count() == 1; }));
}

TEST_CASE("the daemon sends a request only to a port that the runner reports as the pod's") {
  const canned_server other("HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n", false);
  const canned_server own(
      cat("HTTP/1.1 302 Found\r\nLocation: http://127.0.0.1:", other.port, "/\r\nContent-Length: 0\r\n\r\n"), false);
  const auto grade_with = [&](std::uint16_t port, const journal::port_holders& reported) {
    const probe::pod_address pod{.host = "127.0.0.1",
                                 .check_listener = std::bind_front(probe::check_reported_listener, reported)};
    return io::run(probe::check_network({.kind = k8s::mechanism::http, .port = port}, pod, steady_now() + 60s)).result;
  };
  CHECK(grade_with(other.port, {.others = {other.port}}) == probe::grade::failure);
  CHECK(grade_with(own.port, {.pod = {own.port}, .others = {other.port}}) == probe::grade::failure);
  CHECK(grade_with(own.port, {.pod = {own.port}}) == probe::grade::failure);
  CHECK(other.requests == 0);
  CHECK(grade_with(other.port, {.nobody = {other.port}}) == probe::grade::error);
  CHECK(grade_with(own.port, {.pod = {own.port, other.port}}) == probe::grade::success);
}

TEST_CASE("a check that throws ends neither the process nor its probe") {
  int tries = 0;
  io::auto_reset_event reported;
  bool is_ready = false;
  const auto throw_once = [&](const k8s::handler& /*action*/, instant /*deadline*/) {
    if (++tries == 1) throw std::runtime_error("a bug");
    return []() -> task<probe::outcome> { co_return probe::outcome{}; }();
  };
  const auto on_change = [&](const journal::probe_results& found) {
    is_ready = found.ready;
    reported.notify();
  };
  const probe::gate rules({.readiness = k8s::probe{.period = 3600}}, steady_now(), steady_now());
  const probe::prober running(rules, {.check = throw_once, .on_change = on_change});
  io::run(reported.wait_until());
  CHECK((is_ready && tries == 2));
}

TEST_CASE("destroying a prober cancels the check that is under way") {
  const auto held_by_check = std::make_shared<int>();
  const auto hang = [](std::shared_ptr<int> /*held*/) -> task<probe::outcome> {  // NOLINT(performance-*)
    co_await io::sleep_for(1h);
    co_return probe::outcome{};
  };
  const auto check = [&](const k8s::handler& /*action*/, instant /*deadline*/) { return hang(held_by_check); };
  {
    const probe::gate rules({.readiness = k8s::probe{}}, steady_now(), steady_now());
    const probe::prober running(rules, {.check = check});
    REQUIRE(run_until([&] { return held_by_check.use_count() > 1; }));
  }
  CHECK(run_until([&] { return held_by_check.use_count() == 1; }));
}

TEST_CASE("a redirect that is not followed gives a warning, which each probe stores once") {
  const auto moved = [](std::string_view body) {
    return probe_against(cat("HTTP/1.0 302 Found\r\nLocation: http://elsewhere.invalid/\r\n\r\n", body), true);
  };
  CHECK(probe_against("HTTP/1.0 200 OK\r\n\r\nfine", true).warning.empty());
  CHECK(moved(std::string(5000, 'x')).warning.size() < 300);

  probe::gate rules({.readiness = k8s::probe{}}, steady_now(), steady_now());
  rules.record(k8s::probe_kind::readiness, moved("first"), steady_now());
  rules.record(k8s::probe_kind::readiness, moved("second"), steady_now());
  CHECK(rules.probe_results().ready);
  CHECK(rules.probe_results().warning.str() ==
        "Readiness probe warning: Probe terminated redirects, Response body: first");
}
