#pragma once

#include "common/journal/state.hpp"
#include "common/link/multiplexer.hpp"
#include "common/util/json.hpp"
#include "common/util/stored_key.hpp"

/// A stream begins with a request and ends with its outcome, both as JSON (common/util/stored.hpp).
namespace interlink::link {

enum class request_type : std::uint8_t {
  journal,  // its lines from `after` on are the output
  exec,
  attach,
  forward,
  usage,
  volume,   // its new files are the input
  grace,    // the pod's delete has given this grace period
  logins,   // the input is `container_logins`. On a new link it follows the volumes, and says that they are up to date.
  update,   // the input is a `plan::pod_update`
  start,    // the pod's gang has gathered. This and the next are for the attempt in `after` alone.
  requeue,  // it has not, for the reason in `name`, so the job is to give its slot back
};
BOOST_DESCRIBE_ENUM(request_type, journal, exec, attach, forward, usage, volume, grace, logins, update, start, requeue)

/// By a container's name, the login for its image's registry, in the form of `plan::container::login`. An empty one
/// means none. A container that is not named has the plan's. `plan::put_logins` adds the further ones.
using container_logins = string_map;

/// What the daemon opens a stream with. `what` decides which of the other fields count.
struct request {
  request_type what = request_type::journal;
  std::string name;  // of the container or the volume
  strings command;
  bool input = false;
  bool terminal = false;
  std::uint16_t port = 0;
  journal::position after;
  int grace_period = 0;
};
BOOST_DESCRIBE_STRUCT(request, (), (what, name, command, input, terminal, port, after, grace_period))

/// A directory, and the file system that it lies on, as the kubelet's FsStats has them.
struct disk_usage {
  std::string name;  // of a volume
  timestamp measured = 0;
  std::uint64_t used_bytes = 0;
  std::uint64_t used_inodes = 0;
  std::uint64_t capacity_bytes = 0;
  std::uint64_t available_bytes = 0;
  std::uint64_t inodes = 0;
  std::uint64_t free_inodes = 0;
  bool in_memory = false;
};
BOOST_DESCRIBE_STRUCT(disk_usage, (),
                      (name, measured, used_bytes, used_inodes, capacity_bytes, available_bytes, inodes, free_inodes,
                       in_memory))

/// How the tries of one of a container's probes have ended.
struct probe_counts {
  k8s::probe_kind kind = k8s::probe_kind::startup;
  std::uint64_t successful = 0;
  std::uint64_t failed = 0;
  std::uint64_t unknown = 0;
};
BOOST_DESCRIBE_STRUCT(probe_counts, (), (kind, successful, failed, unknown))

/// What one container uses, in the units of the kubelet's Summary API.
struct container_usage {
  std::string name;
  timestamp started = 0;
  std::uint64_t cpu_nanoseconds = 0;
  std::uint64_t cpu_nanocores = 0;  // since the last measurement
  std::uint64_t memory_bytes = 0;
  std::optional<disk_usage> rootfs;  // its writable layer
  std::uint64_t log_bytes = 0;
  std::vector<probe_counts> probes;
};
BOOST_DESCRIBE_STRUCT(container_usage, (),
                      (name, started, cpu_nanoseconds, cpu_nanocores, memory_bytes, rootfs, log_bytes, probes))

/// The runner's last message on a stream.
struct outcome {
  int code = 0;               // a command's
  std::string error_message;  // why the request was not carried out
  std::vector<container_usage> usage;
  std::vector<disk_usage> volumes;

  static constexpr std::array stored_keys{stored::key{"error_message", "problem"}};
};
BOOST_DESCRIBE_STRUCT(outcome, (), (code, error_message, usage, volumes))

/// Opens a stream and sends the request.
task<result<stream_ptr>> begin(std::shared_ptr<multiplexer> link, request message);
task<result<request>> receive_request(stream_ptr peer);
/// Sends the outcome and closes the stream.
task<> finish(stream_ptr peer, outcome last);
/// Anything but a well-formed outcome becomes one with an error message. No chunk means that the stream was cut off.
outcome outcome_in(const std::optional<chunk>& last);

/// A resize of a session's terminal.
struct terminal_size {
  std::uint16_t columns = 0;
  std::uint16_t rows = 0;
};

std::string encode(terminal_size size);
terminal_size read_terminal_size(std::string_view bytes);

}  // namespace interlink::link
