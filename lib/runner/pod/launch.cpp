#include "runner/pod/launch.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <set>

#include "common/io/system.hpp"
#include "runner/network/hosts.hpp"

namespace interlink::runner {
namespace {

constexpr const char* credentials_path = "/run/secrets/htcondor";

/// HTCondor sets these to the slot's CPUs.
constexpr std::array thread_counts{"CUBACORES",
                                   "GOMAXPROCS",
                                   "JULIA_NUM_THREADS",
                                   "MKL_NUM_THREADS",
                                   "NUMEXPR_NUM_THREADS",
                                   "OMP_NUM_THREADS",
                                   "OMP_THREAD_LIMIT",
                                   "OPENBLAS_NUM_THREADS",
                                   "PYTHON_CPU_COUNT",
                                   "ROOT_MAX_THREADS",
                                   "TF_LOOP_PARALLEL_ITERATIONS",
                                   "TF_NUM_THREADS"};
/// HTCondor names the job's devices in these. The pod's own values would point at those of other jobs.
constexpr std::array device_lists{"CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES",
                                  "GPU_DEVICE_ORDINAL", "ZE_AFFINITY_MASK"};

void pass_on(std::span<const char* const> names, string_map& to) {
  for (const auto* name : names) {
    if (auto value = io::variable(name); !value.empty()) to[name] = std::move(value);
  }
}

bool has_several_containers(const plan::pod_plan& plan) {
  return std::ranges::count_if(plan.containers, [](const plan::container& each) { return !each.image.empty(); }) > 1;
}

/// The memory of the containers that may run beside this one.
std::int64_t others_limits(const plan::pod_plan& plan, const plan::container& spec) {
  constexpr std::int64_t unlimited = INT64_MAX / 2;
  std::int64_t total = 0;
  for (const auto& other : plan.containers) {
    if (&other == &spec || other.role == k8s::container_role::init) continue;
    if (spec.role == k8s::container_role::init && other.role == k8s::container_role::main) continue;
    if (other.memory_limit == 0 || other.memory_limit > unlimited - total) return unlimited;
    total += other.memory_limit;
  }
  return total;
}

void describe_volumes(const job& self, const sandbox& shared, const plan::container& spec, shim::start_request& start) {
  std::set<std::string_view> counted;
  for (const auto& mount : spec.mounts) {
    const auto volume = std::ranges::find(self.plan.volumes, mount.volume, &plan::volume::name);
    if (volume->kind() != plan::volume_kind::empty_dir) continue;
    if (!mount.read_only) start.own_volumes.push_back(mount.path);
    const bool is_memory = volume->in_memory && shared.has_namespaces;
    if (is_memory && counted.insert(volume->name).second) start.memory.shared_directories.push_back(mount.path);
  }
  start.memory.others_limits = others_limits(self.plan, spec);
}

/// Binds what an ordinary node gives every container, unless the pod mounts a volume there.
void add_pod_files(const job& self, const sandbox& shared, contained_launch& prepared) {
  auto& binds = prepared.launch.binds;
  const auto add = [&binds](const bind& extra) {
    const bool is_wanted = io::exists(extra.source) && !std::ranges::contains(binds, extra.target, &bind::target);
    if (is_wanted) binds.insert(binds.begin(), extra);
    return is_wanted;
  };
  add({self.work("hosts"), "/etc/hosts"});
  // The runtime binds its own where it sets the name.
  if (shared.has_namespaces) add({self.work("hostname"), "/etc/hostname"});
  add({"/dev/full", "/dev/full"});
  if (self.plan.interconnect) add({"/dev/infiniband", "/dev/infiniband"});
  const bool shares_shm =
      (shared.has_namespaces || has_several_containers(self.plan)) && add({self.work("shm"), "/dev/shm"});
  if (shares_shm && shared.has_namespaces) prepared.start.memory.shared_directories.emplace_back("/dev/shm");

  if (self.plan.hides_credentials) return;
  // A glidein's own credentials lie outside the job's directory.
  const auto credentials = io::real_path(io::variable("_CONDOR_CREDS")).value_or("");
  if (!credentials.starts_with(self.directory + "/") || !add({credentials, credentials_path, true})) return;
  prepared.start.default_env["_CONDOR_CREDS"] = credentials_path;
  const auto token = io::real_path(io::variable("BEARER_TOKEN_FILE")).value_or("");
  if (token.starts_with(credentials + "/"))
    prepared.start.default_env["BEARER_TOKEN_FILE"] = credentials_path + token.substr(credentials.size());
}

bool asks_for_gpus(const strings& options) {
  return std::ranges::contains(options, "--nv") || std::ranges::contains(options, "--rocm") ||
         !io::variable("APPTAINER_NV").empty() || !io::variable("SINGULARITY_NV").empty();
}

}  // namespace

shim::start_request base_order(const job& self, const plan::container& spec) {
  shim::start_request start{.command = spec.command,
                            .args = spec.args,
                            .env = spec.env,
                            .working_dir = spec.working_dir,
                            .termination_path = spec.termination_path,
                            .memory = {.limit = spec.memory_limit},
                            .job = self.account,
                            .has_console = spec.console.has_value(),
                            .terminal = spec.console && spec.console->terminal};
  if (self.plan.interconnect && !self.hca_families.empty()) start.env.emplace("NCCL_IB_HCA", self.hca_families);
  if (!spec.gpu_flag.empty()) pass_on(device_lists, start.env);
  pass_on(thread_counts, start.default_env);
  return start;
}

strings directories_in_memory(const job& self, const sandbox& shared) {
  if (!shared.has_namespaces) return {};
  strings directories{self.work("shm")};
  for (const auto& volume : self.plan.volumes) {
    if (volume.in_memory) directories.push_back(volume_directory(self, volume.name));
  }
  return directories;
}

result<contained_launch> prepare_launch(const job& self, const sandbox& shared, const plan::container& spec,
                                        const local_image& image, const std::string& directory) {
  auto mounts = resolve_mounts(self, spec, shared.has_namespaces);
  if (!mounts) return std::unexpected(mounts.error());
  contained_launch prepared{.launch = {.image = image.path,
                                       .directory = directory,
                                       .binds = mounts->binds,
                                       .options = self.plan.runtime_options},
                            .start = base_order(self, spec),
                            .mounts = std::move(*mounts)};
  auto& launch = prepared.launch;
  auto& start = prepared.start;
  start.mounts = prepared.mounts.expected;
  if (!spec.gpu_flag.empty()) launch.options.push_back(spec.gpu_flag);
  if (!shared.has_namespaces) launch.hostname = self.plan.hostname;

  start.contained = true;
  start.image_env = image.settings.env;
  start.image_entrypoint = image.settings.entrypoint;
  start.image_args = image.settings.cmd;
  start.image_user = image.settings.user;
  if (start.working_dir.empty()) start.working_dir = image.settings.working_dir;
  start.security = spec.security.value_or(k8s::security_context{});
  start.hostname = self.plan.hostname;
  start.subordinate_ids = shared.subordinate_ids;
  start.process_one = spec.process_one;
  start.gpus = asks_for_gpus(launch.options);
  launch.read_only_root = start.security.read_only_root;
  describe_volumes(self, shared, spec, start);
  add_pod_files(self, shared, prepared);

  if (shared.subordinate_ids && !image.owners_file.empty())
    launch.binds.push_back({image.owners_file, shim::owners_path, true});
  if (image.has_variables_script) {
    const auto script = directory + "/variables.sh";
    if (const auto written = io::write_file(script, image::write_variables_script(start.image_env), 0755); !written)
      return std::unexpected(written.error());
    launch.binds.push_back({script, std::string(image::variables_script), true});
  }
  return prepared;
}

result<strings> lay_out_pod(const job& self, const sandbox& shared) {
  const auto& plan = self.plan;
  auto done = lay_out_volumes(self, shared.has_namespaces);
  const auto machines_hosts = io::read_file("/etc/hosts", 16 << 20).value_or("");
  if (done) done = io::write_file(self.work("hosts"), hosts_file(self, machines_hosts), 0644);
  if (done && !plan.hostname.empty()) done = io::write_file(self.work("hostname"), plan.hostname + "\n", 0644);
  if (!done) return std::unexpected(done.error());

  strings notices;
  if (shared.has_namespaces) return notices;
  chmod(self.work("shm").c_str(), 01777);
  if (has_several_containers(plan)) notices.push_back("/dev/shm is on the job's disk: " + shared.error_message);
  if (std::ranges::any_of(plan.volumes, &plan::volume::in_memory))
    notices.emplace_back("emptyDirs with the medium Memory are on the job's disk");
  const bool was_refused = !shared.error_message.empty();
  if (was_refused && std::ranges::contains(plan.volumes, plan::volume_kind::projected, &plan::volume::kind))
    notices.push_back("Secrets and tokens are on the job's disk: " + shared.error_message);
  return notices;
}

}  // namespace interlink::runner
