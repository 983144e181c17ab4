#include "cli/inventory_view.hpp"
#include "cli/log_joiner.hpp"
#include "cli/pod_view.hpp"
#include "support/property.hpp"

using namespace interlink;

namespace {

std::string stamped(timestamp time, std::string_view text) { return cat(format_precise_time(time), " ", text); }

/// Two statements, since the order of the calls matters.
std::string whole_fetch(cli::log_joiner& joiner, std::string_view bytes) {
  const auto shown = joiner.feed(bytes);
  return shown + joiner.finish();
}

}  // namespace

TEST_CASE("the table of pods gives state, restarts, verdicts and reasons") {
  const auto pods = cli::read_pod_views(*parse_json(R"({"pods":[
    {"name":"web","namespace":"n","job":"2.0","machine":"m1","state":"Running","containers":[
      {"name":"i","role":"init","state":"terminated","exitCode":0,"ready":true},
      {"name":"a","role":"main","state":"running","restarts":2,"started":true,"probedBy":"daemon",
       "lastProbeFailure":"status 500\n"},
      {"name":"s","role":"sidecar","state":"running","restarts":1,"started":true,"ready":true}]},
    {"name":"big","namespace":"n","job":"1.0","state":"Pending","reason":"Queued","message":"no machine",
     "containers":[{"name":"a","role":"main","state":"waiting"}]}]})"));
  CHECK(cli::pods_table(pods.value()) ==
        "NAMESPACE  POD  JOB  MACHINE  STATE    READY  RESTARTS  PROBES                WHY\n"
        "n          big  1.0  -        Pending  0/1    0         -                     Queued: no machine\n"
        "n          web  2.0  m1       Running  1/2    3         a not ready (daemon)  a: status 500\n");
  CHECK(cli::progress_lines(pods->back()) == strings{"pod big: Pending: Queued: no machine", ""});
  CHECK(cli::progress_lines(pods->front()).at(2) == "container a: running (restart 2): not ready");
  CHECK(cli::progress_lines({.name = "p", .state = "Failed", .reason = "OOMKilled", .message = "OOMKilled: 1Mi"}) ==
        strings{"pod p: Failed: OOMKilled: 1Mi"});
  CHECK(!cli::read_pod_views(json::object()));
}

TEST_CASE("a failed pod's code is that of its first failed container, sidecars aside") {
  cli::pod_view pod{.state = "Failed",
                    .containers = {{.role = "sidecar", .exit_code = 143}, {.exit_code = 0}, {.exit_code = 7}}};
  CHECK(cli::exit_code_of(pod) == 7);
  pod.containers.back().exit_code = 256;
  CHECK(cli::exit_code_of(pod) == 1);
  pod.state = "Succeeded";
  CHECK(cli::exit_code_of(pod) == 0);
}

TEST_CASE("a restart has no log until its process starts") {
  const auto logged = [](const std::string& state, const std::string& reason) {
    return cli::container_view{.state = state, .reason = reason, .restarts = 1}.logged_run();
  };
  CHECK(logged("waiting", "ContainerCreating") == 0);
  CHECK((logged("waiting", "CrashLoopBackOff") == 1 && logged("waiting", "NotYetReady") == 1));
  CHECK((logged("running", "") == 1 && logged("terminated", "Error") == 1));
}

TEST_CASE("a run that is fetched twice is shown once") {
  cli::log_joiner joiner("");
  const auto first = stamped(5, "a\n") + stamped(5, "b\n");
  CHECK(whole_fetch(joiner, first) == "a\nb\n");
  CHECK(whole_fetch(joiner, first + stamped(6, "c")) == "c");
}

TEST_CASE("labelled logs come out in whole lines, and plain ones at once") {
  cli::log_joiner labelled("[a] ");
  CHECK(labelled.feed(stamped(1, "one")).empty());
  CHECK(labelled.feed(" two\n" + stamped(2, "end")) == "[a] one two\n");
  CHECK(labelled.finish() == "[a] end\n");
  cli::log_joiner plain("");
  CHECK(plain.feed(stamped(1, "50%")) == "50%");
  const auto unstamped = "\nno stamp\n\n" + std::string(100, 'x') + "\n";
  CHECK(plain.feed(unstamped) == unstamped);
}

TEST_CASE("a log's bytes arrive unchanged wherever the stream is cut") {
  for_all([](const strings& lines) {
    std::string wire;
    std::string expected;
    for (timestamp time = 0; const auto& line : lines) {
      const auto text = replace_all(line, "\n", "") + "\n";
      wire += stamped(++time, text);
      expected += text;
    }
    cli::log_joiner joiner("");
    std::string shown;
    const auto step = *rc::gen::inRange<std::size_t>(1, 100);
    for (std::size_t at = 0; at < wire.size(); at += step) shown += joiner.feed(wire.substr(at, step));
    RC_ASSERT(shown + joiner.finish() == expected);
  });
}

TEST_CASE("the inventory's table has a row for each machine, and the totals") {
  const auto text = cli::inventory_table(*parse_json(R"({"nodes":[{"name":"a","cpu":{"total":4,"free":1},
    "memoryMiB":{"total":9},"gpu":{"total":2,"free":0},"gpuModels":[{"vendor":"amd","model":"MI210","memoryMiB":64}],
    "storageClasses":["hdd","ssd"],"interconnect":{"fabric":"roce","families":["mlx5"],
    "resources":{"rdma/hca":{"total":2,"free":1}}}}],"warning":"no collector",
    "cluster":{"cpu":{"total":4,"free":1},"accelerators":{"amd.com/gpu":{"total":2,"free":0}}}})"));
  CHECK(text.value() ==
        "MACHINE       CPU  MEMORY  DISK  GPU  GPU MODEL       STORAGE  INTERCONNECT\n"
        "a             1/4  ?/9Mi   -     0/2  amd MI210 64Mi  hdd,ssd  roce mlx5 rdma/hca=1/2\n"
        "(free/total)  1/4  -       -     -    -               -        -\n"
        "These figures are out of date: no collector\n");
}
