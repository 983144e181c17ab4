#include "daemon/frontends/kubelet/node/node_object.hpp"
#include "daemon/frontends/kubelet/pods/services.hpp"
#include "daemon/frontends/kubelet/server/requests.hpp"
#include "daemon/frontends/kubelet/status/event_generator.hpp"
#include "daemon/frontends/kubelet/status/status.hpp"
#include "support/property.hpp"
#include "support/rehearsed_pod.hpp"
#include "support/scratch.hpp"

using namespace interlink;
using kubelet::step;

namespace {

bool toss() { return *rc::gen::arbitrary<bool>(); }

k8s::restart_policy any_policy() {
  using enum k8s::restart_policy;
  return *rc::gen::element(never, on_failure, always);
}

/// One of the snapshots that a runner of this attempt could send.
journal::snapshot any_snapshot(std::uint32_t attempt) {
  if (toss()) return rehearsed_pod::ended(attempt, *rc::gen::element(0, 1), toss());
  auto state = rehearsed_pod::running(attempt, *rc::gen::inRange(1U, 4U));
  state.containers[0].probes = {.started = true, .ready = toss()};
  return state;
}

kubelet::desired_node desired_with(const string_map& labels, std::string instance = "a") {
  json::object listed;
  for (const auto& [key, value] : labels) listed[key] = value;
  const json::object node{{"metadata", json::object{{"labels", listed}}}};
  return {
      .described = {.object = node, .knows_taints = true}, .instance = std::move(instance), .architecture = "amd64"};
}

string_map labels_of(const json::value& node) { return field(node, "")["metadata"]["labels"].text_map(); }

string_map any_labels() {
  string_map labels;
  for (const auto* key : {"a", "b", "c"}) {
    if (toss()) labels[key] = *rc::gen::element<std::string>("1", "2");
  }
  return labels;
}

}  // namespace

TEST_CASE("no pod starts that has ended, is being deleted, or may have run and must not run twice") {
  for_all(
      [] {
        kubelet::bound_pod pod{
            .restart = any_policy(), .has_run = toss(), .taken_by = *rc::gen::element<std::string>("", "us", "them")};
        pod.is_terminal = pod.has_run && toss();
        pod.has_job = !pod.taken_by.empty() && (pod.has_run || toss());
        if (toss()) pod.deletion_grace = 1;
        const kubelet::local_knowledge known{"us", toss(), toss(), toss(), toss(), toss()};

        const auto next = kubelet::next_step(pod, known);
        const bool may_have_run = pod.has_run || pod.has_job || pod.taken_by == "them";
        const bool is_barred = pod.is_terminal || pod.deletion_grace || known.has_record || known.was_dropped;
        if (is_barred || (may_have_run && pod.restart != k8s::restart_policy::always)) RC_ASSERT(next != step::start);
        if (!is_barred && !may_have_run) RC_ASSERT(next == step::start);
        if (next == step::release) RC_ASSERT(pod.deletion_grace.has_value() && !known.has_record);
      },
      2000);
}

TEST_CASE("a status is written once, never goes back, and its events are emitted once") {
  for_all([] {
    kubelet::bound_pod bound{.containers = {{.name = "main"}}, .restart = any_policy()};
    rehearsed_pod pod(bound.restart);
    kubelet::event_generator event_generator;
    kubelet::published_status published;
    std::int64_t restarts = 0;
    for (std::uint32_t attempt = 1, steps = 0; steps < 8 && !bound.is_terminal; ++steps) {
      if (toss()) ++attempt;
      pod.hear(any_snapshot(attempt));
      const auto status = pods::status_of(pod.fsm, {});
      published = kubelet::status_to_publish(bound, published, status, "us", pod.now += one_second);
      RC_ASSERT((kubelet::status_to_publish(bound, published, status, "us", pod.now + one_second) == published));
      event_generator.generate(bound, status);
      RC_ASSERT(event_generator.generate(bound, status).empty());

      const json::value whole(kubelet::to_json(published));
      const field top(whole, "");
      const auto phase = top["phase"].text();
      RC_ASSERT(!bound.has_run || phase != "Pending");
      const auto count = top["containerStatuses"].items().at(0)["restartCount"].number(0);
      RC_ASSERT(std::exchange(restarts, count) <= count);
      bound.has_run = phase != "Pending";
      bound.is_terminal = phase == "Succeeded" || phase == "Failed";
      RC_ASSERT(!bound.is_terminal || top["conditions"]["Ready"]["status"].text() == "False");
    }
  });
}

TEST_CASE("a pod has a burst of events, and then one in five minutes") {
  kubelet::event_generator event_generator;
  const auto now = steady_now();
  int allowed = 0;
  while (event_generator.take_allowance(now)) ++allowed;
  CHECK(allowed == 25);
  CHECK((!event_generator.take_allowance(now + 4min) && event_generator.take_allowance(now + 5min) &&
         !event_generator.take_allowance(now + 5min)));
}

TEST_CASE("an administrator's labels stay, and ours follow the settings") {
  for_all([] {
    const auto theirs = any_labels();
    auto node = desired_with(theirs).described.object.as_object();
    for (int reloads = 0; reloads < 3; ++reloads) {
      const auto ours = any_labels();
      node = kubelet::with_our_settings(node, desired_with(ours));
      RC_ASSERT(to_text(kubelet::with_our_settings(node, desired_with(ours))) == to_text(node));
      auto expected = theirs;
      expected.insert(ours.begin(), ours.end());
      auto found = labels_of(node);
      std::erase_if(found, [](const auto& label) { return label.first.contains('/'); });
      RC_ASSERT(found == expected);
    }
  });
}

TEST_CASE("a Node's annotation of format 1 opens whole") {
  const auto node = parse_json(source_file("test/formats/linked/node.json")).value();
  const auto owned = kubelet::ownership_of(field(node, ""));
  CHECK(stored::encode(owned) == field(node, "")["metadata"]["annotations"][kubelet::ownership_annotation].text());

  const json::value taken = kubelet::with_our_settings(node.as_object(), desired_with({}, "another"));
  CHECK((labels_of(node).contains("kubernetes.io/hostname") && !labels_of(taken).contains("kubernetes.io/hostname")));
  CHECK(kubelet::ownership_of(field(taken, "")).predecessors == strings{owned.instance});
}

TEST_CASE("a command's words arrive as they were sent") {
  for_all([](const strings& words) {
    std::string query = "output=1";
    for (const auto& word : words) query += "&command=" + http_client::escape(word);
    RC_ASSERT(kubelet::read_command_options(query).value().command == words);
  });
}

TEST_CASE("bad options of a log are refused by name") {
  for (const std::string query : {"tailLines=-1", "limitBytes=0", "sinceSeconds=x", "sinceTime=noon", "stream=Stderr"})
    CHECK(kubelet::read_log_options(query, rehearsed_pod::noon).error().message.starts_with(split(query, "=")[0]));
  CHECK(kubelet::read_log_options("sinceSeconds=9223372036854775807", rehearsed_pod::noon).value().options.since == 0);
}

TEST_CASE("a Service on IPv6 has its address in brackets where a port follows") {
  const auto service =
      parse_json(R"({"metadata":{"name":"my-db"},"spec":{"clusterIP":"fd00::1","ports":[{"port":5,"name":"a-b"}]}})");
  const auto variables = kubelet::variables_of_service(field(*service, ""));
  CHECK(variables.at("MY_DB_PORT") == "tcp://[fd00::1]:5");
  CHECK((variables.at("MY_DB_SERVICE_HOST") == "fd00::1" && variables.at("MY_DB_SERVICE_PORT_A_B") == "5"));
}

TEST_CASE("kubectl debug is told that its container will not run in a job that takes no updates") {
  const auto object = parse_json(R"({"metadata":{"uid":"u","name":"n","namespace":"s"},
                                     "spec":{"ephemeralContainers":[{"name":"debugger"}]}})");
  const auto pod = kubelet::read_bound_pod(field(*object, ""));
  CHECK(kubelet::event_generator().generate(pod, {.uid = "u"}).at(0).reason == "UpdateNotApplied");
}

TEST_CASE("the Node announces the pods' network for as long as there is one, whatever others write there") {
  const auto announced = [](const json::value& node) {
    return field(node, "")["metadata"]["annotations"]["htcondor-job.vk.io/pod-network"].text();
  };
  const auto* const label = "htcondor.node-restriction.kubernetes.io/pod-network";
  auto desired = desired_with({});
  desired.pod_network = R"({"version":1})";
  auto node = kubelet::with_our_settings({}, desired);
  CHECK(labels_of(node).at(label) == "true");
  CHECK(kubelet::with_our_settings(node, desired) == node);

  node["metadata"].at("annotations").at("htcondor-job.vk.io/pod-network") = "elsewhere";
  node = kubelet::with_our_settings(node, desired);
  CHECK(announced(node) == desired.pod_network);
  node = kubelet::with_our_settings(node, desired_with({}));
  CHECK(announced(node).empty());
  CHECK_FALSE(labels_of(node).contains(label));
}

TEST_CASE("a pod of the cluster's network shows its own address once its runner has started") {
  rehearsed_pod pod(
      {.spec = {.containers = {{.name = "main"}}, .cluster_address = "10.250.0.7"}, .progress = {.job = "1.0"}});
  CHECK(pods::status_of(pod.fsm, {.now = pod.now}).pod_address.empty());
  auto state = rehearsed_pod::running(1);
  state.address = "172.20.0.1";
  pod.hear(state);
  const auto status = pods::status_of(pod.fsm, {.now = pod.now});
  CHECK(strings{status.pod_address, status.machine_address} == strings{"10.250.0.7", "172.20.0.1"});
}
