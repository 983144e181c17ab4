#include "runner/chirp.hpp"

#include <algorithm>

#include "os/system.hpp"

namespace interlink::runner {
namespace {

constexpr duration patience = 30s;

/// Sends a request. The answer is a number, negative for a refusal, and then maybe that many bytes.
task<std::optional<std::string>> call(os::stream starter, std::string request, bool has_value) {
  starter.close_at(steady_now() + patience);
  co_await starter.write(request + "\n");
  for (std::string answer; answer.size() < 65536;) {
    const auto more = co_await starter.read();
    if (more.empty()) break;
    answer += more;
    std::string_view rest = answer;
    const auto number = to_number(take_until(rest, '\n')).value_or(-1);
    if (!answer.contains('\n') || (has_value && std::cmp_less(rest.size(), number))) continue;
    starter.close_at(instant::max());
    if (number < 0) co_return std::nullopt;
    co_return std::string(rest);
  }
  starter.close();
  co_return std::nullopt;
}

}  // namespace

task<os::stream> connect_chirp(const job* self) {
  const auto& plan = self->plan;
  const bool wanted = plan.spooled || plan.restart == kube::restart_policy::never ||
                      std::ranges::any_of(plan.containers, [&](const plan::container& each) {
                        return plan::daemon_may_probe(plan, each);
                      });
  const auto words = split(os::read_file(os::variable("_CONDOR_CHIRP_CONFIG")).value_or(""), " \n");
  if (!wanted || words.size() != 3) co_return os::stream();
  const auto starter =
      co_await os::stream::connect(words[0], to_number<std::uint16_t>(words[1]).value_or(0), steady_now() + 5s);
  if (!starter) co_return os::stream();
  const auto welcome = co_await call(*starter, "cookie " + words[2], false);
  const auto allowed = co_await get_job_attribute(*starter, "ClusterId");
  co_return welcome&& allowed ? *starter : os::stream();
}

task<bool> set_job_attribute(os::stream starter, std::string name, std::string word) {
  const auto answer = co_await call(std::move(starter), cat("set_job_attr ", name, " \"", word, "\""), false);
  co_return answer.has_value();
}

task<std::optional<std::string>> get_job_attribute(os::stream starter, std::string name) {
  const auto answer = co_await call(std::move(starter), "get_job_attr " + name, true);
  co_return answer.transform([](const std::string& text) { return replace_all(text, "\"", ""); });
}

}  // namespace interlink::runner
