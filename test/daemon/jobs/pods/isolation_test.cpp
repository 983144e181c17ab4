#include <catch2/catch_test_macros.hpp>

#include "daemon/jobs/pods/service.hpp"
#include "support/schedd_without_history.hpp"
#include "support/scratch.hpp"

using namespace interlink;

namespace {

/// Has an empty queue and no history, and throws at each submit that includes the pod "cursed".
class throwing_schedd final : public schedd_without_history {
 public:
  [[nodiscard]] std::size_t max_batch_size(bool /*spooled*/) const override { return 10; }

  task<schedd::submit_result> submit(std::vector<schedd::submission> pods, bool /*spooled*/) override {
    if (std::ranges::contains(pods, "cursed", &schedd::submission::uid)) throw std::logic_error("a bug");
    schedd::submit_result answer{.outcome = jobs::submit_outcome::submitted};
    for (const auto& pod : pods) {
      answer.jobs.push_back(cat(queue_.size() + 1, ".0"));
      queue_.push_back({.uid = pod.uid, .ad = {.id = answer.jobs.back(), .status = jobs::job_status::idle}});
    }
    co_return answer;
  }

  task<result<>> list_jobs(schedd::job_sink sink) override {
    for (const auto& job : queue_) sink(job);
    co_return result<>();
  }

 private:
  std::vector<schedd::listed_job> queue_;
};

struct service_under_test {
  config::settings config;
  std::unique_ptr<store::data_directory> disk;
  pods::service pods{config, *disk, [](const std::string& /*name*/) { return std::make_unique<throwing_schedd>(); }};
};

}  // namespace

TEST_CASE("an exception in one pod's submit or in its observer costs no other pod its job") {
  const scratch directory;
  service_under_test daemon{.disk = io::run(store::data_directory::open(directory.path())).value()};
  auto& service = daemon.pods;
  REQUIRE(service.start());
  const auto on_change = [](const std::string& uid) {
    if (uid == "noisy") throw std::logic_error("a bug");
  };
  const auto changes = service.on_change().subscribe(on_change);

  const auto create = [&service](const std::string& uid) {
    return io::run(
        service.create({.uid = uid, .name = uid, .namespace_name = "tests", .containers = {{.name = "main"}}}, {}));
  };
  CHECK(create("cursed").error().message.contains("internal error"));
  CHECK(create("noisy") == "1.0");
  CHECK(create("plain") == "2.0");
  io::run(service.stop());
}
