#pragma once

#include "pods/record.hpp"

/// A pod as others see it. docs/pods.md gives the reasons for what interLink is told. No IO.
namespace interlink::pods {

/// What a view needs that is not in the record.
struct surroundings {
  std::string_view schedd_problem;  // why the schedd takes no jobs now
  std::string idle_reason;          // why no machine takes this job
  bool waiting_until_ready = false;
};

struct container_view {
  const container_spec* spec = nullptr;
  journal::phase now = journal::phase::waiting;
  std::string reason;
  std::string message;
  timestamp started = 0;
  std::optional<journal::ending> end;
  std::optional<journal::ending> last;
  std::uint32_t restarts = 0;
  journal::verdicts probes;
  bool daemon_probes = false;
};

container_view view_of(const record& pod, const container_spec& container, const surroundings& around);

/// An item of the answer to /status.
std::string status_json(const record& pod, const surroundings& around);
/// Pending, Running, Succeeded or Failed.
std::string_view phase_of(const record& pod);
/// An item of the answer to /pods.
std::string summary_json(const record& pod, const surroundings& around, bool deleted);

/// The run whose log is meant: the latest that has started, or with `previous` the one in `lastState`.
std::optional<journal::run_id> choose_run(const record& pod, std::uint32_t container, bool previous);
/// How the run ended, if that is known.
const journal::ending* ending_of(const record& pod, const journal::run_id& run);
/// Whether the run will write no more.
bool is_over(const record& pod, const journal::run_id& run);

}  // namespace interlink::pods
