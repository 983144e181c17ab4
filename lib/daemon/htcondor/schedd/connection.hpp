#pragma once

#include <functional>
#include <map>

#include "common/io/loop.hpp"
#include "daemon/jobs/state/events.hpp"

/// One access point.
namespace interlink::schedd {

/// How a job came by the claim of its first attempt.
enum class claim_origin : std::uint8_t {
  unknown,  // also before and after that attempt
  kept,     // the schedd had it already when the job was submitted
  negotiated,
};

/// A job as the queue or the history lists it, with the pod that its attributes name.
struct listed_job {
  std::string uid;  // empty if it turns out to be no pod's
  std::string global_id;
  jobs::job_ad ad;
  std::string pod_name;
  std::string pod_namespace;
  std::string node;  // empty for a pod that came through /create
  std::string user;  // its submitter, as a slot's RemoteOwner has it
  claim_origin claim = claim_origin::unknown;
};

/// A pod's job that lacks our attributes, since the Python plugin submitted it.
struct untagged_job {
  std::string id;
  std::string uid;
  timestamp submitted_by = 0;
};

using job_sink = std::function<void(const listed_job&)>;

/// Every name is `k8s::is_safe_name`.
struct submission {
  std::string uid;
  std::string name;
  std::string namespace_name;
  plan::job_request job;
};

/// How one call of condor_submit ended.
struct submit_result {
  jobs::submit_outcome outcome = jobs::submit_outcome::unknown;
  strings jobs;  // in the order of the submissions
  std::string error_message;
};

/// A cluster whose jobs the schedd makes one by one (late materialisation).
struct factory {
  std::int64_t made = 0;
  std::int64_t promised = 0;
  [[nodiscard]] bool has_more() const { return made < promised; }
};

/// By the cluster's id.
using factories = std::map<std::string, factory>;

/// What the daemon needs of a schedd. contract_test.cpp has the contract, and holds a real and a simulated one to it.
/// Every failure means "could not tell", unless it says otherwise, and may have had its effect all the same.
class connection {
 public:
  connection() = default;
  connection(const connection&) = delete;
  connection& operator=(const connection&) = delete;
  virtual ~connection() = default;

  /// How many pods one submit should have at most.
  [[nodiscard]] virtual std::size_t max_batch_size(bool spooled) const = 0;
  /// The pods have the same `shape_of`. Two calls may be under way at once.
  virtual task<submit_result> submit(std::vector<submission> pods, bool spooled) = 0;
  /// From now on that job is listed as if it had its pod's attributes. This comes before the first query.
  virtual void claim(untagged_job job) = 0;
  /// All jobs of this instance, whoever asks.
  virtual task<result<>> list_jobs(job_sink sink) = 0;
  virtual task<result<factories>> list_factories() = 0;
  /// The jobs of these pods that have left the queue, less routed copies and those that the daemon or a
  /// failed spooling removed. Returns false if the search may have stopped short. A history that is off has none.
  virtual task<result<bool>> search_history(strings uids, job_sink sink) = 0;
  virtual task<result<>> remove(strings jobs, jobs::removal how) = 0;
  virtual task<result<>> release(strings jobs) = 0;
  /// Their ads then show it as `resized_to` and `not_before`.
  virtual task<result<>> edit(strings jobs, jobs::job_edit change) = 0;

  /// Brings each spooled job's journal into its pod's directory, and nothing for a job that has left the queue.
  /// `fault::not_found`: one of them has none to bring.
  virtual task<result<>> fetch(strings jobs) = 0;
  /// The last bytes of a running spooled job's journal, in chunks.
  virtual task<result<>> tail(std::string job, std::size_t bytes, std::function<void(std::string_view)> sink) = 0;
  /// Sets a string attribute, and has it forwarded to the running jobs. `value` needs no escaping.
  virtual task<result<>> set_attribute(strings jobs, std::string name, std::string value) = 0;
};

}  // namespace interlink::schedd
