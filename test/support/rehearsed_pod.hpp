#pragma once

#include <array>

#include "daemon/jobs/state/job_fsm.hpp"

/// A pod whose job is 1.0, and whose job_fsm is answered at once by a disk that works and a journal with no more in it.
class rehearsed_pod {
 public:
  static constexpr interlink::timestamp noon = 1'800'000'000 * interlink::one_second;
  using kind = interlink::jobs::action::kind;

  explicit rehearsed_pod(interlink::k8s::restart_policy restart, bool spooled = false)
      : rehearsed_pod({.spec = {.restart = restart, .spooled = spooled, .containers = {{.name = "main"}}},
                       .progress = {.job = "1.0"}}) {}
  explicit rehearsed_pod(interlink::jobs::record pod) : fsm(interlink::jobs::job_fsm::loaded(std::move(pod), false)) {}

  /// What it asks of the schedd, as in "fetch, remove".
  std::string dispatch(const interlink::jobs::any_event& incoming) {
    namespace event = interlink::jobs::event;
    constexpr std::array removals{"remove", "remove if spooling", "force out"};
    interlink::strings requested;
    for (const auto& next : fsm.step(incoming, now)) {
      if (next.what == kind::remove) requested.emplace_back(removals.at(std::to_underlying(next.how)));
      if (next.what == kind::shorten_grace) requested.emplace_back("shorten grace");
      if (next.what == kind::resize) requested.emplace_back("resize");
      if (next.what == kind::release) requested.emplace_back("release");
      if (next.what == kind::fetch_journal) requested.emplace_back("fetch");
      if (next.what == kind::flush) dispatch(event::flushed{fsm.revision()});
      if (next.what == kind::fetch_journal || next.what == kind::read_journal) dispatch(event::journal_collected{});
    }
    return interlink::join(requested, ", ");
  }

  std::string see(interlink::jobs::job_ad job) {
    if (job.id.empty()) job.id = "1.0";
    job.as_of = now;
    if (job.entered == 0) job.entered = noon;
    return dispatch(interlink::jobs::event::job_seen{&job, ++queries_});
  }

  void hear(interlink::journal::snapshot state) { dispatch(interlink::jobs::event::journal_grew{{std::move(state)}}); }

  static interlink::journal::snapshot running(std::uint32_t attempt, std::uint32_t runs = 1) {
    return {.at = {attempt, runs},
            .containers = {{.now = interlink::journal::phase::running, .runs = runs, .started = noon}}};
  }

  static interlink::journal::snapshot ended(std::uint32_t attempt, int code, bool interrupted) {
    const interlink::journal::termination end{.code = code, .interrupted = interrupted};
    return {.at = {attempt, 99},
            .containers = {{.now = interlink::journal::phase::terminated, .runs = 1, .started = noon, .ended = end}},
            .interrupted = interrupted,
            .done = !interrupted};
  }

  interlink::jobs::job_fsm fsm;
  interlink::timestamp now = noon;

 private:
  interlink::jobs::tick queries_ = 0;
};
