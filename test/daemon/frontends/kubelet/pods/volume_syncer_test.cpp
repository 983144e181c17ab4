#include "daemon/frontends/kubelet/pods/volume_syncer.hpp"

#include "daemon/frontends/kubelet/pods/tolerations.hpp"
#include "support/fake_api_server.hpp"
#include "support/property.hpp"
#include "support/run_until.hpp"
#include "support/scratch.hpp"

using namespace interlink;

namespace {

constexpr auto seed_pod_path = "/api/v1/namespaces/team/pods/web-0";
constexpr auto seed_config_map_path = "/api/v1/namespaces/team/configmaps/settings";
constexpr auto seed_token_path = "/api/v1/namespaces/team/serviceaccounts/default/token";

json::value seed_pod() { return parse_json(source_file("test/fuzz/pod.seed")).value(); }

/// The pod of test/fuzz/pod.seed with a link. Its volume "keys" is a Secret, and "all" projects a ConfigMap and a
/// token.
struct linked_seed_pod final : kubelet::volume_targets {
  linked_seed_pod() {
    pod = kubelet::read_bound_pod(field(api.put(seed_pod_path, seed_pod()), ""));
    api.put(seed_config_map_path, parse_json(R"({"data":{"key":"value"}})").value());
    api.put("/api/v1/namespaces/team/secrets/keys", parse_json(R"({"data":{"key":"eA=="}})").value());
    api.always("POST", seed_token_path, fake_api_server::ok(parse_json(R"({"status":{"token":"fresh"}})").value()));
  }

  [[nodiscard]] const kubelet::bound_pod* find(const std::string& /*uid*/) const override { return &pod; }
  [[nodiscard]] bool has_link(const std::string& /*uid*/) const override { return true; }
  void record_event(const std::string& /*uid*/, const kubelet::event& happened) override { events.push_back(happened); }
  void on_first_refresh(const std::string& /*uid*/) override { may_start = true; }
  task<result<>> send_volume(std::string /*uid*/, std::string volume, std::string files) override {
    sent[volume] = std::move(files);
    co_return result<>();
  }

  /// Its link comes up this long after it was planned.
  void link_after(duration queued_for) {
    may_start = false;
    syncer.follow(pod.uid, wall_now() - queued_for.count());
    REQUIRE(run_loop_until([this] { return may_start; }));
  }

  config::settings config;
  fake_api_server api;
  kubelet::bound_pod pod;
  string_map sent;  // the files of each volume
  std::vector<kubelet::event> events;
  bool may_start = false;
  kubelet::volume_syncer syncer{config, api, *this};
};

}  // namespace

TEST_CASE("a pod that starts at once costs no call for its volumes") {
  linked_seed_pod linked;
  linked.link_after(0s);
  CHECK((linked.api.requests.empty() && linked.sent.empty()));
}

TEST_CASE("a token that has aged in the queue is renewed before the pod starts") {
  linked_seed_pod linked;
  linked.link_after(2h);
  CHECK(linked.sent.at("all").contains(to_base64("fresh")));
  CHECK(linked.events.empty());
  const auto request = parse_json(linked.api.requests.back().body).value();
  CHECK((request.at_pointer("/spec/boundObjectRef/uid") == "u-1"));
}

TEST_CASE("as under a kubelet, a projected volume with a failing source keeps all its files, and others go on") {
  linked_seed_pod linked;
  const auto config_map = linked.api.objects.extract(seed_config_map_path).mapped();
  linked.link_after(2h);
  CHECK((linked.sent.contains("keys") && !linked.sent.contains("all")));
  REQUIRE(linked.events.size() == 1);
  CHECK((linked.events[0].reason == "FailedMount" && linked.events[0].message.contains("settings")));

  // New labels bring the next refresh sooner than the poll of the ConfigMap would.
  linked.api.put(seed_config_map_path, config_map);
  ++linked.pod.metadata_hash;
  linked.sent.clear();
  linked.syncer.start();
  REQUIRE(run_loop_until([&] { return linked.sent.contains("all"); }));
  CHECK(linked.sent.at("all").contains(to_base64("fresh")));
  CHECK_FALSE(linked.sent.contains("keys"));
}

TEST_CASE("a volume is never sent without its token") {
  linked_seed_pod linked;
  linked.api.always("POST", seed_token_path, fake_api_server::status(403, "no tokens"));
  linked.link_after(2h);
  CHECK_FALSE(linked.sent.contains("all"));
  CHECK(linked.events.at(0).message.contains("no tokens"));
}

TEST_CASE("a pod gets no volumes of a newer pod with its name") {
  linked_seed_pod linked;
  linked.api.objects.at(seed_pod_path).at_pointer("/metadata/uid") = "u-2";
  linked.link_after(2h);
  CHECK((linked.sent.empty() && linked.events.empty()));
}

TEST_CASE("a pod whose tolerations may not be raised gets an event that says why") {
  fake_api_server api;
  api.always("PATCH", seed_pod_path, fake_api_server::status(403, "may not patch pods"));
  std::vector<kubelet::event> events;
  const auto emit = [&](const std::string& /*uid*/, const kubelet::event& happened) { events.push_back(happened); };
  kubelet::toleration_raiser raiser(
      api, 7200, [] { return io::yield(); }, emit, [](const std::string& /*namespace_name*/) { return false; }, 0s);
  const auto object = seed_pod();
  raiser.update(kubelet::read_bound_pod(field(object, "")), field(object, ""));
  raiser.start();

  REQUIRE(run_loop_until([&] { return !events.empty(); }));
  CHECK((events[0].reason == "TolerationsNotRaised" && events[0].message.ends_with("may not patch pods")));
  const auto patch = parse_json(api.requests.at(0).body).value();
  CHECK((patch.at_pointer("/spec/tolerations/0/tolerationSeconds") == 7200));
}
