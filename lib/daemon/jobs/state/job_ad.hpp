#pragma once

#include <optional>
#include <string>

#include "common/util/time.hpp"

namespace interlink::jobs {

/// HTCondor's JobStatus.
enum class job_status : std::uint8_t { unknown, idle, running, removed, completed, held, transferring, suspended };

/// Who took a job out of the queue.
enum class remover : std::uint8_t {
  someone_else,
  daemon,
  failed_spooling,  // the schedd, because the job's input never arrived
};

/// The HoldReasonCode of a spooled job from its submit until a second after its input has arrived.
inline constexpr int spooling_hold = 16;

/// The part of a job's request that a resize of its pod changes.
struct job_size {
  std::int32_t cpus = 0;
  std::int32_t memory_mib = 0;
  auto operator<=>(const job_size&) const = default;
};

/// What the daemon sets in a job's ad after its submit.
struct job_edit {
  std::optional<job_size> size;
  timestamp not_before = 0;  // 0: it stays
  auto operator<=>(const job_edit&) const = default;
};

/// What the queue or the history says about a job.
struct job_ad {
  std::string id;  // CLUSTER.PROC
  job_status status = job_status::unknown;
  std::uint32_t attempts = 0;  // NumShadowStarts
  bool marked = false;         // a runner was about to start a pod that must run only once
  bool on_machine = false;     // it still has a shadow
  bool staged = false;         // its input has been spooled
  bool routed = false;         // a job router runs a copy in its place, and mirrors the copy's status with a delay
  std::string copy_of;         // for such a copy, the job that it stands in for
  bool transferring_input = false;
  bool has_completed = false;  // with its output delivered, though it may have been removed since
  int hold_code = 0;
  int hold_subcode = 0;
  int holds = 0;  // NumHolds
  std::string hold_reason;
  std::string vacate_reason;
  remover removed_by = remover::someone_else;
  std::string remove_reason;
  std::optional<int> exit_code;
  std::optional<int> exit_signal;
  timestamp queued = 0;
  timestamp started = 0;
  timestamp entered = 0;        // its present status
  timestamp as_of = 0;          // when the query began
  std::string state_attribute;  // a spooled job's snapshot, as `journal::to_attribute` writes it
  std::optional<job_size> resized_to;
  timestamp not_before = 0;  // see `plan::not_before_attribute`

  [[nodiscard]] bool is_active() const {
    return status == job_status::running || status == job_status::transferring || status == job_status::suspended;
  }
  [[nodiscard]] bool is_waiting() const { return status == job_status::idle || status == job_status::held; }
  [[nodiscard]] bool removed_by_daemon() const {
    return status == job_status::removed && removed_by == remover::daemon;
  }
  [[nodiscard]] bool awaits_input() const { return status == job_status::held && hold_code == spooling_hold; }
  /// A spooled submit that broke off leaves a job that will never run.
  [[nodiscard]] bool half_submitted() const {
    const bool given_up = status == job_status::removed && removed_by == remover::failed_spooling;
    return given_up || (!staged && awaits_input());
  }
  /// Whether a runner may have written a journal for it.
  [[nodiscard]] bool may_have_started() const { return attempts > 0 || routed || status == job_status::completed; }
};

}  // namespace interlink::jobs
