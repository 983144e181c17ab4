#include "daemon/jobs/pods/service.hpp"

#include <catch2/catch_test_macros.hpp>
#include <iostream>

#include "common/util/log.hpp"
#include "daemon/config/load.hpp"
#include "support/schedd_without_history.hpp"
#include "support/scratch.hpp"

using namespace interlink;

namespace {

/// What a test sets and observes of one access point.
struct scripted_queue {
  std::vector<schedd::listed_job> jobs;
  bool is_silent = false;
  bool holds_queries = false;
  int queries_begun = 0;
  int queries_ended = 0;
  bool jobs_end_before_removal = false;  // otherwise a removal is denied
  bool refuses_streams = false;
  int submits = 0;
  int removals = 0;
};

class scripted_schedd final : public schedd_without_history {
 public:
  explicit scripted_schedd(scripted_queue& queue) : queue_(&queue) {}

  [[nodiscard]] std::size_t max_batch_size(bool /*spooled*/) const override { return 1; }

  task<schedd::submit_result> submit(std::vector<schedd::submission> pods, bool spooled) override {
    if (queue_->refuses_streams && !spooled) co_return schedd::submit_result{.outcome = jobs::submit_outcome::refused};
    const auto id = cat(++queue_->submits, ".0");
    queue_->jobs.push_back({.uid = pods.at(0).uid, .ad = {.id = id, .status = jobs::job_status::idle}});
    co_return schedd::submit_result{.outcome = jobs::submit_outcome::submitted, .jobs = {id}};
  }

  task<result<>> list_jobs(schedd::job_sink sink) override {
    ++queue_->queries_begun;
    while (queue_->holds_queries) co_await io::sleep_for(1ms);
    ++queue_->queries_ended;
    if (queue_->is_silent) co_return fail("silent", fault::unavailable);
    for (const auto& job : queue_->jobs) sink(job);
    co_return result<>();
  }

  task<result<>> remove(strings /*jobs*/, jobs::removal /*how*/) override {
    ++queue_->removals;
    if (queue_->jobs_end_before_removal) queue_->jobs.clear();
    co_return fail("condor_rm has failed");
  }

 private:
  scripted_queue* queue_;
};

/// A pod service with the access points a and b.
struct scripted_daemon {
  scratch directory;
  std::map<std::string, scripted_queue> queues;
  config::settings config = config::parse("AccessPoints: [{Name: a}, {Name: b}]", "c.yaml").value().values;
  std::unique_ptr<store::data_directory> disk = io::run(store::data_directory::open(directory.path())).value();
  pods::service pods{config, *disk,
                     [this](const std::string& name) { return std::make_unique<scripted_schedd>(queues[name]); }};
};

jobs::pod_spec pod_at_a() {
  return {.uid = "u", .name = "n", .namespace_name = "tests", .containers = {{.name = "main"}}, .access_point = "a"};
}

bool becomes_true(const std::function<bool()>& condition) {
  for (int tries = 0; tries < 6000 && !condition(); ++tries) io::run(io::sleep_for(5ms));
  return condition();
}

int& removal_warnings() {
  static int count = 0;
  return count;
}

}  // namespace

TEST_CASE("a removal that fails is reported only if its job stays in the queue") {
  log::set_sink([](log::level severity, std::string_view line) {
    if (severity == log::level::warning && line.contains("could not remove")) ++removal_warnings();
    std::cerr << line << '\n';
  });
  for (const bool job_ends : {true, false}) {
    scripted_daemon daemon;
    daemon.config.queue_poll_seconds = 1;
    for (const auto* name : {"a", "b"}) daemon.queues[name].jobs_end_before_removal = job_ends;
    REQUIRE(daemon.pods.start());
    REQUIRE(io::run(daemon.pods.create(pod_at_a(), {})) == "1.0");
    REQUIRE(io::run(daemon.pods.remove("u", std::nullopt)));
    REQUIRE(becomes_true([&] { return daemon.pods.find("u") == nullptr || removal_warnings() > 0; }));
    CHECK(daemon.queues["a"].removals + daemon.queues["b"].removals > 0);
    CHECK((removal_warnings() == 0) == job_ends);
  }
}

TEST_CASE("a stored pod without a job is not submitted until every access point has answered") {
  for (const bool has_moved : {true, false}) {
    scripted_daemon daemon;
    daemon.config.queue_poll_seconds = 1;
    auto& silent = daemon.queues["b"];
    silent.is_silent = true;
    if (has_moved) silent.jobs.push_back({.uid = "u", .ad = {.id = "9.0", .status = jobs::job_status::idle}});
    REQUIRE(io::run(daemon.disk->add("u", to_line(pod_at_a()), "", instant::max())));
    REQUIRE(daemon.pods.start());
    const auto* const pod = daemon.pods.find("u");
    REQUIRE(becomes_true([pod] { return pod->at() != jobs::stage::uncertain; }));
    CHECK(daemon.pods.status("u").value().containers.at(0).message.contains("every entry of AccessPoints"));

    silent.is_silent = false;
    REQUIRE(becomes_true([pod] { return pod->at() == jobs::stage::submitted; }));
    CHECK(pod->running_job() == (has_moved ? "9.0" : "1.0"));
    CHECK(daemon.queues["a"].submits + silent.submits == (has_moved ? 0 : 1));
  }
}

TEST_CASE("a query that fails after the stop is no outage") {
  scripted_daemon daemon;
  auto& queue = daemon.queues["a"];
  queue.holds_queries = queue.is_silent = true;
  REQUIRE(daemon.pods.start());
  REQUIRE(becomes_true([&queue] { return queue.queries_begun > 0; }));
  io::run(daemon.pods.stop());
  queue.holds_queries = false;
  REQUIRE(becomes_true([&queue] { return queue.queries_ended > 0; }));
  CHECK(daemon.pods.access_point_reports().at(0).contact.reachable);
}

TEST_CASE("a job that turns to spooling waits for its tokens, since its plan goes with it") {
  scripted_daemon daemon;
  daemon.config.access_points.resize(1);
  auto& queue = daemon.queues["a"];
  queue.refuses_streams = true;
  auto spec = pod_at_a();
  spec.defers_tokens = true;
  REQUIRE(io::run(daemon.disk->add("u", to_line(spec), "", instant::max())));
  REQUIRE(daemon.pods.start());
  const auto* const pod = daemon.pods.find("u");
  REQUIRE(becomes_true([pod] { return pod->pod().is_spooled() && pod->at() != jobs::stage::storing; }));
  const auto queries = queue.queries_ended;
  REQUIRE(becomes_true([&] { return queue.queries_ended > queries; }));
  CHECK((queue.submits == 0 && daemon.pods.lacks_tokens("u")));

  daemon.pods.record_whole_plan("u");
  REQUIRE(becomes_true([pod] { return pod->at() == jobs::stage::submitted; }));
  CHECK((queue.submits == 1 && daemon.pods.would_spool("tests")));
}
