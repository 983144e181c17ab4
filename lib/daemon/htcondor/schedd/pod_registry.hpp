#pragma once

#include "daemon/htcondor/schedd/connection.hpp"
#include "daemon/jobs/state/job_fsm.hpp"

namespace interlink::schedd {

/// The pod table, as a driver and the journal receiver see it. A pointer is good until the next `co_await` or
/// `dispatch`.
class pod_registry {
 public:
  pod_registry() = default;
  pod_registry(const pod_registry&) = delete;
  pod_registry& operator=(const pod_registry&) = delete;
  virtual ~pod_registry() = default;

  virtual const jobs::job_fsm* find(std::string_view uid) = 0;
  /// Nothing happens if the pod has gone.
  virtual void dispatch(std::string_view uid, const jobs::any_event& incoming) = 0;
  virtual void dispatch_to_all(std::string_view access_point, const jobs::any_event& incoming) = 0;
  /// A query shows a job of this instance, and no pod expects one at that access point. Returns how to remove it, if
  /// it is known to be unwanted.
  virtual std::optional<jobs::removal> handle_unmatched_job(const listed_job& job, const std::string& access_point,
                                                            jobs::tick query) = 0;
  /// Whether the pod's job may be submitted, removed, edited or fetched at present.
  [[nodiscard]] virtual bool may_change_job_of(const jobs::record& pod) const = 0;
  /// Whether pods are on their way to the disk, and so to a submit.
  virtual bool is_storing() = 0;
  /// Wakes whoever waits for the pod, after a change that is not to its job_fsm, such as more log.
  virtual void touch(std::string_view uid) = 0;
  /// The same for every pod, after a query that failed.
  virtual void touch_all() = 0;
};

}  // namespace interlink::schedd
