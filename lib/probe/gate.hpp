#pragma once

#include <array>

#include "base/time.hpp"
#include "journal/state.hpp"
#include "kube/probe.hpp"

namespace interlink::probe {

/// `error` means that the check could not be made, which says nothing about the container.
enum class grade : std::uint8_t { success, failure, error };

struct outcome {
  grade result = grade::success;
  std::string message;
  std::string output;  // an exec probe's own words
};

/// The kubelet's schedule and thresholds for one run of one container. The startup probe holds the others back.
class gate {
 public:
  /// `earlier` is what had been found before a restart of the daemon.
  gate(kube::probe_set probes, instant container_start, instant now, journal::verdicts earlier = {});

  /// When that probe is to be tried next; nothing while it is held back, and once it is over.
  [[nodiscard]] std::optional<instant> due(kube::probe_kind kind) const;
  /// Takes the outcome of an attempt that ended at `now`.
  void record(kube::probe_kind kind, const outcome& found, instant now);

  [[nodiscard]] const journal::verdicts& verdicts() const { return verdicts_; }
  /// The probe for whose failure the container must be killed.
  [[nodiscard]] std::optional<kube::probe_kind> fatal() const { return fatal_; }
  [[nodiscard]] const kube::probe_set& probes() const { return probes_; }

 private:
  struct worker {
    instant next;
    grade last = grade::error;
    int streak = 0;
  };

  void schedule(kube::probe_kind kind, instant now);
  void open(instant now);

  kube::probe_set probes_;
  instant start_;
  std::array<worker, 3> workers_;
  journal::verdicts verdicts_;
  std::optional<kube::probe_kind> fatal_;
};

}  // namespace interlink::probe
