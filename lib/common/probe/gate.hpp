#pragma once

#include <array>
#include <map>

#include "common/journal/state.hpp"
#include "common/k8s/probe.hpp"
#include "common/util/time.hpp"

namespace interlink::probe {

/// `error` means that the check could not be made, which says nothing about the container.
enum class grade : std::uint8_t { success, failure, error };

/// What one attempt of a probe found.
struct outcome {
  grade result = grade::success;
  std::string message;
  std::string output;   // what an exec probe printed
  std::string warning;  // that comes with a success
};

/// How many attempts of a container's probes have ended in each way, over all of its runs.
using attempt_counts = std::map<std::pair<k8s::probe_kind, grade>, std::uint64_t>;

/// As the kubelet spells it in events and metrics.
std::string_view probe_type_of(k8s::probe_kind kind);

/// The kubelet's schedule and thresholds for one run of one container. The startup probe holds the others back.
/// It does no IO, and takes the time as an argument.
class gate {
 public:
  /// `earlier` is what had been found before a restart of the daemon.
  gate(k8s::probe_set probes, instant container_start, instant now, journal::probe_results earlier = {});

  /// When that probe is to be tried next; nothing while it is held back, and once it is over.
  [[nodiscard]] std::optional<instant> due(k8s::probe_kind kind) const;
  /// Takes the outcome of an attempt that ended at `now`. It is dropped if that probe is held back or over.
  void record(k8s::probe_kind kind, const outcome& found, instant now);

  [[nodiscard]] const journal::probe_results& probe_results() const { return results_; }
  /// The probe for whose failure the container must be killed.
  [[nodiscard]] std::optional<k8s::probe_kind> fatal() const { return fatal_; }
  [[nodiscard]] const k8s::probe_set& probes() const { return probes_; }

 private:
  /// Where one probe stands, as in the kubelet's probe worker.
  struct worker {
    instant next_attempt;
    grade last_result = grade::error;  // errors are not counted, so this stands for none yet
    int consecutive = 0;               // attempts in a row with that result, up to its threshold
    bool has_warned = false;
  };

  worker& worker_of(k8s::probe_kind kind);
  [[nodiscard]] bool is_active(k8s::probe_kind kind) const;
  void schedule(k8s::probe_kind kind, instant now);
  /// Counts a success or a failure. True if there have been enough of them in a row.
  bool count_towards_threshold(k8s::probe_kind kind, grade result);
  void mark_started(instant now);
  void set_ready(bool ready);

  k8s::probe_set probes_;
  instant container_start_;
  std::array<worker, 3> workers_;  // by probe_kind
  journal::probe_results results_;
  std::optional<k8s::probe_kind> fatal_;
};

}  // namespace interlink::probe
