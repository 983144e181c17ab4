#pragma once

#include <cstddef>
#include <vector>

#include "common/util/time.hpp"

namespace interlink::schedd {

/// Decides when the next condor_submit begins. A lone pod goes at once, and in a burst pods share a call. No IO.
///
/// The schedd serves one submit at a time, but condor_submit needs as long to start as to send some 60 jobs. So in a
/// burst a second call may start up while the schedd serves the first.
class submit_schedule {
 public:
  /// So many waiting pods are worth a call.
  static constexpr std::size_t target_batch_size = 60;
  /// The pods of one flush come less than this apart, and are not to be split.
  static constexpr duration flush_spread = 1ms;
  /// A burst has ended when no pod has come for this long.
  static constexpr duration quiet_period = 8ms;
  /// For how long a call waits for more pods.
  static constexpr duration max_gathering = 60ms;
  /// Behind a slower call a second one gains nothing, and might time out.
  static constexpr duration quick_call = 250ms;

  /// The pods that wait for a call.
  struct backlog {
    std::size_t pods = 0;
    bool is_growing = false;  // others are on their way to the disk
    bool spooled = false;     // the first one's job
    std::size_t max_batch_size = 0;
  };

  struct call {
    instant began;
    std::size_t pods = 0;
    bool spooled = false;
    bool operator==(const call&) const = default;
  };

  void pod_came(bool is_first_to_wait, instant now);
  void begin(const call& next) { under_way_.push_back(next); }
  /// No call begins during `pause`.
  void end(const call& ended, bool succeeded, duration pause, instant now);

  /// It may lie in the past. `instant::max()`: not before a pod has come or a call has ended.
  [[nodiscard]] instant next_call(const backlog& waiting, instant now) const;
  [[nodiscard]] const std::vector<call>& under_way() const { return under_way_; }

 private:
  [[nodiscard]] bool allows_a_second_call(instant now) const;

  std::vector<call> under_way_;  // the oldest first
  instant last_pod_;
  instant last_batch_;       // the end of the last call that had several pods
  instant gathering_since_;  // the later of the first waiting pod's coming and the last call's end
  instant paused_until_;
  bool was_quick_ = false;  // the last call, which has also succeeded
};

}  // namespace interlink::schedd
