#include "cli/leave_jobs.hpp"
#include "cli/leave_node.hpp"
#include "daemon/frontends/kubelet/node/node_object.hpp"
#include "daemon/jobs/store/leave_request.hpp"
#include "support/fake_api_server.hpp"
#include "support/property.hpp"
#include "support/scratch.hpp"

using namespace interlink;

namespace {

constexpr auto leaving_node_path = "/api/v1/nodes/pool";

json::object node_of_instance(std::string instance, std::string_view uid) {
  auto node = kubelet::with_our_settings({}, {.instance = std::move(instance)});
  node["metadata"].as_object()["uid"] = uid;
  return node;
}

struct cluster_being_left {
  fake_api_server server;
  k8s_client::client api{server, 1};
  cli::node_removal removal{api, "pool", "first", {"directory", "mount"}};
};

}  // namespace

TEST_CASE("leave takes a Node for a daemon's only by its annotation, and never a real machine") {
  cluster_being_left cluster;
  const auto owner = [&] { return io::run(cli::read_node_owner(&cluster.api, "pool")); };
  CHECK(owner().value().node_uid.empty());

  auto node = node_of_instance("ours", "first");
  cluster.server.put(leaving_node_path, node);
  CHECK(owner().value().instance == "ours");
  node["status"] = parse_json(R"({"nodeInfo":{"bootID":"b"}})").value();
  cluster.server.put(leaving_node_path, node);
  CHECK((owner().value().instance.empty() && owner().value().node_uid == "first"));

  cluster.server.always("GET", leaving_node_path, fake_api_server::outage());
  CHECK(owner().error().kind == fault::unavailable);
}

TEST_CASE("leave waits while another copy of the data directory holds the Lease") {
  cluster_being_left cluster;
  const auto check_with = [&](std::string_view holder) {
    const json::object spec{{"holderIdentity", holder}, {"renewTime", format_time(wall_now())}};
    cluster.server.put(kubelet::path_of_lease("pool"), json::object{{"spec", spec}});
    return io::run(cluster.removal.check_lease());
  };
  CHECK(io::run(cluster.removal.check_lease()).has_value());
  CHECK(check_with("directory/mount").has_value());
  CHECK(check_with("directory/elsewhere").error().kind == fault::unavailable);
}

TEST_CASE("leave keeps the Lease of a Node that has been made again") {
  cluster_being_left cluster;
  cluster.server.put(leaving_node_path, node_of_instance("theirs", "second"));
  cluster.server.always("DELETE", leaving_node_path, fake_api_server::status(409));
  CHECK(io::run(cluster.removal.delete_node()).error().message.contains("made again"));
  CHECK(cluster.server.requests.front().body.contains(R"("uid":"first")"));
  CHECK(cluster.server.count("DELETE", kubelet::path_of_lease("pool")) == 0);
}

TEST_CASE("leave forces no job out that is still stopping") {
  constexpr timestamp a_day_later = 86400 * one_second;
  jobs::job_ad job{.status = jobs::job_status::running, .on_machine = true};
  CHECK((cli::next_removal_to_leave(job, 0) == jobs::removal::plain));
  job.status = jobs::job_status::removed;
  CHECK_FALSE(cli::next_removal_to_leave(job, a_day_later).has_value());
  job.on_machine = false;
  CHECK((cli::next_removal_to_leave(job, a_day_later) == jobs::removal::forced));
}

TEST_CASE("leave refuses settings that do not lead to a pod's schedd") {
  config::settings config;
  jobs::record pod{.spec = {.name = "p", .spooled = true}};
  CHECK(cli::check_schedd_of(pod, config).error().message.contains("submitted with --collector-host"));
  config.htcondor = {.collector_host = "collector", .schedd_host = "schedd"};
  CHECK(cli::check_schedd_of(pod, config).has_value());

  pod.spec.access_point = std::string("former");
  CHECK(cli::check_schedd_of(pod, config).error().message.contains("AccessPoints does not list"));
  pod.progress.settled = true;
  CHECK(cli::check_schedd_of(pod, config).has_value());
}

TEST_CASE("a request to leave needs a fresh answer each time, and lasts until it is ended") {
  const scratch directory;
  const auto& root = directory.path();
  CHECK_FALSE(store::has_leave_request(root));
  for (int round = 0; round < 2; ++round) {
    REQUIRE(store::request_leave(root).has_value());
    CHECK((store::has_leave_request(root) && !store::is_leave_acknowledged(root)));
    REQUIRE(store::acknowledge_leave(root).has_value());
    CHECK((store::has_leave_request(root) && store::is_leave_acknowledged(root)));
  }
  REQUIRE(store::end_leave(root).has_value());
  CHECK_FALSE(store::has_leave_request(root));
}
