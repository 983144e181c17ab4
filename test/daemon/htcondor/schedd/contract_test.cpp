// What job_fsm takes for granted about a schedd, checked on a real one and on the one that the simulation uses.
#include <catch2/catch_template_test_macros.hpp>
#include <filesystem>

#include "cli/pool/personal.hpp"
#include "common/io/files.hpp"
#include "common/plan/plan.hpp"
#include "daemon/htcondor/schedd/condor_connection.hpp"
#include "support/scratch.hpp"
#include "support/simulated_schedd.hpp"

using namespace interlink;
using jobs::job_ad;
using jobs::job_status;
using jobs::removal;

namespace {

class real {
 public:
  real() : pool_(io::run(pool::personal::start(directory_ / "pool")).value()) {
    REQUIRE((io::make_directories(directory_ / "blank") && io::make_directories(directory_ / "journals")));
    REQUIRE(io::write_file(directory_ / std::string(plan::blank_journal), ""));
  }
  real(const real&) = delete;
  real& operator=(const real&) = delete;
  ~real() {  // NOLINT(bugprone-exception-escape)
    io::run(pool_->stop());
    io::run(io::sleep_for(50ms));
  }

  /// A job that `runs` exits with 1 at once. Any other finds no machine.
  std::string submit(const std::string& uid, bool spooled, bool runs) {
    REQUIRE(io::make_directories(directory_ / ("pods/" + uid)));
    REQUIRE(io::write_file(directory_ / cat("pods/", uid, "/", plan::plan_file), ""));
    const plan::job_request job{
        .needs = {1, 16}, .submit_lines = runs ? "" : "requirements = false", .runner_path = "/bin/false"};
    return io::run(schedd_->submit({{uid, "name", "space", job}}, spooled)).jobs.at(0);
  }

  std::vector<job_ad> queue(const std::string& uid) {
    std::vector<job_ad> found;
    REQUIRE(io::run(schedd_->list_jobs(keeping(uid, found))));
    return found;
  }

  std::vector<job_ad> history(const std::string& uid) {
    std::vector<job_ad> found;
    REQUIRE(io::run(schedd_->search_history({uid}, keeping(uid, found))));
    return found;
  }

  bool has_factories() { return !io::run(schedd_->list_factories()).value().empty(); }
  /// Whether a journal has come.
  bool fetch(const std::string& uid, const std::string& job) {
    const auto journal = directory_ / cat("pods/", uid, "/", plan::journal_file);
    std::filesystem::remove(journal);
    REQUIRE(io::run(schedd_->fetch({job})));
    return std::filesystem::exists(journal);
  }

  void remove(const std::string& job, removal how) { (void)io::run(schedd_->remove({job}, how)); }
  void remove_as_another(const std::string& job) { REQUIRE(io::run(tools_.remove({job}, "repairs"))); }
  static void let_time_pass() { io::run(io::sleep_for(200ms)); }

 private:
  static schedd::job_sink keeping(const std::string& uid, std::vector<job_ad>& found) {
    return [&found, uid](const schedd::listed_job& job) {
      if (job.uid == uid) found.push_back(job.ad);
    };
  }

  scratch directory_;
  std::unique_ptr<pool::personal> pool_;
  condor::client tools_{{.config_file = pool_->config_file()}, directory_.path()};
  std::unique_ptr<schedd::connection> schedd_ = schedd::connect_through(tools_, {.instance = "contract"});
};

class simulated {
 public:
  std::string submit(const std::string& uid, bool spooled, bool runs) {
    auto& job = schedd_.submit(uid, spooled);
    if (spooled) simulated_schedd::finish_spooling(job);
    if (runs) runnable_.push_back(job.ad.id);
    return job.ad.id;
  }

  [[nodiscard]] std::vector<job_ad> queue(const std::string& uid) const { return ads_of(uid, schedd_.queue); }
  [[nodiscard]] std::vector<job_ad> history(const std::string& uid) const {
    return ads_of(uid, schedd_.search_history(uid));
  }
  [[nodiscard]] bool has_factories() const {
    return std::ranges::any_of(schedd_.queue, &simulated_schedd::job::promised);
  }
  bool fetch(const std::string& /*uid*/, const std::string& job) { return schedd_.find(job) != nullptr; }
  void remove(const std::string& job, removal how) { schedd_.remove(job, how, jobs::remover::daemon); }
  void remove_as_another(const std::string& job) { schedd_.remove(job, removal::plain, jobs::remover::someone_else); }

  void let_time_pass() {
    schedd_.sweep();
    for (auto& job : schedd_.queue) {
      if (job.ad.status == job_status::running) schedd_.complete(job, 1);
      if (job.ad.status == job_status::idle && std::ranges::contains(runnable_, job.ad.id)) schedd_.start(job);
      if (job.ad.awaits_input()) schedd_.release(job);
    }
  }

 private:
  static std::vector<job_ad> ads_of(const std::string& uid, const auto& jobs) {
    std::vector<job_ad> found;
    for (const auto& job : jobs) {
      if (job.uid == uid) found.push_back(job.ad);
    }
    return found;
  }

  simulated_schedd schedd_;
  strings runnable_;
};

/// The pod's one job, once it has that status; or with `unknown`, once there is none.
job_ad await(auto& schedd, const std::string& uid, job_status status) {
  for (int tries = 0; tries < 600; ++tries, schedd.let_time_pass()) {
    const auto jobs = schedd.queue(uid);
    auto job = jobs.empty() ? job_ad{} : jobs.front();
    if (job.status == status) return job;
  }
  FAIL("the job of " << uid << " never had the status " << static_cast<int>(status));
  return {};
}

}  // namespace

TEMPLATE_TEST_CASE("a schedd keeps the contract", "", simulated, real) {
  TestType schedd;
  const auto streamed = schedd.submit("streamed", false, true);
  const auto spooled = schedd.submit("spooled", true, true);
  CHECK_FALSE(schedd.has_factories());

  {
    INFO("a job is in the queue when its submit ends, and a second submit makes a second job");
    const auto first = schedd.submit("twice", false, false);
    CHECK(schedd.queue("twice").at(0).id == first);
    CHECK(schedd.submit("twice", false, false) != first);
    CHECK(schedd.queue("twice").size() == 2);
  }
  {
    INFO("only a plain removal takes a job that waits for a machine, and the search of the history leaves that out");
    const auto job = schedd.submit("ours", true, false);
    CHECK(await(schedd, "ours", job_status::idle).staged);
    schedd.remove(job, removal::if_spooling);
    schedd.remove(job, removal::forced);
    CHECK(schedd.queue("ours").at(0).status == job_status::idle);
    schedd.remove(job, removal::plain);
    await(schedd, "ours", job_status::unknown);
    CHECK(schedd.history("ours").empty());
    CHECK_FALSE(schedd.fetch("ours", job));
  }
  {
    INFO("a streamed job that another removes goes to the history");
    schedd.remove_as_another(schedd.submit("taken", false, false));
    await(schedd, "taken", job_status::unknown);
    CHECK(schedd.history("taken").at(0).status == job_status::removed);
  }
  {
    INFO("a spooled one stays until it is forced out, which counts as our removal");
    const auto job = schedd.submit("left", true, false);
    await(schedd, "left", job_status::idle);
    schedd.remove_as_another(job);
    schedd.let_time_pass();
    CHECK_FALSE(await(schedd, "left", job_status::removed).removed_by_daemon());
    schedd.remove(job, removal::forced);
    await(schedd, "left", job_status::unknown);
    CHECK(schedd.history("left").empty());
  }
  {
    INFO("a streamed job that ends leaves by itself, and is in the history by then");
    await(schedd, "streamed", job_status::unknown);
    const auto ended = schedd.history("streamed").at(0);
    CHECK(
        (ended.id == streamed && ended.status == job_status::completed && ended.exit_code == 1 && ended.attempts == 1));
  }
  {
    INFO("a spooled one can be fetched again and again, and stays until it is removed");
    const auto ended = await(schedd, "spooled", job_status::completed);
    CHECK((ended.exit_code == 1 && ended.attempts == 1));
    CHECK((schedd.fetch("spooled", spooled) && schedd.fetch("spooled", spooled)));
    schedd.let_time_pass();
    CHECK(schedd.queue("spooled").size() == 1);
    schedd.remove(spooled, removal::plain);
    await(schedd, "spooled", job_status::unknown);
  }
}
