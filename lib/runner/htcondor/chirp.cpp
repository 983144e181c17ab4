#include "runner/htcondor/chirp.hpp"

#include <algorithm>
#include <array>

#include "common/io/system.hpp"

namespace interlink::runner {
namespace {

constexpr duration chirp_timeout = 30s;
/// Chirp's codes for "not authenticated", "not authorized" and "invalid request".
constexpr std::array permanent_errors{-1, -2, -8};

/// Sends a request. The response is a number, negative for a failure, and then maybe that many bytes.
task<result<std::string>> call(io::stream starter, std::string request, bool has_value) {
  starter.close_at(steady_now() + chirp_timeout);
  co_await starter.write(request + "\n");
  for (std::string response; response.size() < 65536;) {
    const auto more = co_await starter.read();
    if (more.empty()) break;
    response += more;
    std::string_view rest = response;
    const auto number = to_number(take_until(rest, '\n')).value_or(-1);
    if (!response.contains('\n') || (has_value && std::cmp_less(rest.size(), number))) continue;
    starter.close_at(instant::max());
    if (number >= 0) co_return std::string(rest);
    const bool is_permanent = std::ranges::contains(permanent_errors, number);
    co_return fail(cat("chirp answered ", number), is_permanent ? fault::forbidden : fault::unavailable);
  }
  starter.close();
  co_return fail("the starter does not answer", fault::unavailable);
}

}  // namespace

task<result<io::stream>> connect_chirp() {
  const auto fields = split(io::read_file(io::variable("_CONDOR_CHIRP_CONFIG")).value_or(""), " \n");
  if (fields.size() != 3) co_return fail("the job has no chirp", fault::forbidden);
  const auto starter =
      co_await io::stream::connect(fields[0], to_number<std::uint16_t>(fields[1]).value_or(0), steady_now() + 5s);
  if (!starter) co_return fail(starter.error().message, fault::forbidden);
  const auto login = co_await call(*starter, "cookie " + fields[2], false);
  if (!login) co_return std::unexpected(login.error());
  co_return starter;
}

task<result<io::stream>> connect_chirp_if_needed(const job* self) {
  auto starter = co_await connect_chirp();
  const auto& plan = self->plan;
  const auto may_be_probed = [&](const plan::container& each) { return plan::daemon_may_probe(plan, each); };
  const bool is_needed =
      plan.spooled || plan::runs_only_once(plan) || std::ranges::any_of(plan.containers, may_be_probed);
  if (!starter) co_return starter;
  if (!is_needed) co_return fail("the pod has no use for chirp", fault::forbidden);
  const auto trial = co_await get_job_attribute(*starter, "ClusterId");
  if (!trial && trial.error().kind == fault::forbidden) co_return std::unexpected(trial.error());
  co_return starter;
}

task<result<io::stream>> mark_as_started() {
  for (const auto deadline = steady_now() + max_absence;; co_await io::sleep_for(1s)) {
    auto starter = co_await connect_chirp();
    // The shadow reports a write whether or not the schedd lives to commit it. A second shows that it did.
    for (int writes = 0; starter && writes < 2; ++writes) {
      const auto marked = co_await set_job_attribute(*starter, std::string(started_attribute), "yes");
      if (!marked) starter = std::unexpected(marked.error());
    }
    if (starter || starter.error().kind == fault::forbidden || steady_now() >= deadline) co_return starter;
  }
}

task<result<>> set_job_attribute(io::stream starter, std::string name, std::string value) {
  const auto response = co_await call(std::move(starter), cat("set_job_attr ", name, " \"", value, "\""), false);
  co_return response.transform([](const std::string& /*nothing*/) {});
}

task<result<std::string>> get_job_attribute(io::stream starter, std::string name) {
  const auto response = co_await call(std::move(starter), "get_job_attr " + name, true);
  co_return response.transform([](const std::string& text) { return replace_all(text, "\"", ""); });
}

}  // namespace interlink::runner
