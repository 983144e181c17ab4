#include "runner/pod/launch.hpp"

#include <algorithm>
#include <set>

#include "common/io/system.hpp"

namespace interlink::runner {
namespace {

constexpr const char* credentials_path = "/run/secrets/htcondor";
/// What a job asks for its writable layers if the pod does not say.
constexpr std::int64_t default_layer_bytes = 256 * k8s::mebibyte;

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

void copy_variables(std::span<const char* const> names, string_map& to) {
  for (const auto* name : names) {
    if (auto value = io::variable(name); !value.empty()) to[name] = std::move(value);
  }
}

/// The memory of the containers that may run beside this one.
std::int64_t others_limits(const plan::pod_plan& plan, const plan::container& spec) {
  constexpr std::int64_t unlimited = INT64_MAX / 2;
  std::int64_t total = 0;
  for (const auto& other : plan.containers) {
    const bool is_lasting = other.role == k8s::container_role::main || other.role == k8s::container_role::sidecar;
    if (other.name == spec.name || !is_lasting) continue;
    if (spec.role == k8s::container_role::init && other.role == k8s::container_role::main) continue;
    if (other.memory_limit == 0 || other.memory_limit > unlimited - total) return unlimited;
    total += other.memory_limit;
  }
  return total;
}

void describe_volumes(const job& self, const pod_sandbox& sandbox, const plan::container& spec,
                      shim::start_request& start) {
  std::set<std::string_view> counted;
  for (const auto& mount : spec.mounts) {
    const auto volume = std::ranges::find(self.plan.volumes, mount.volume, &plan::volume::name);
    if (volume->kind() == plan::volume_kind::host_path) start.uses_machines_files = true;
    if (volume->kind() != plan::volume_kind::empty_dir) continue;
    if (!mount.read_only) start.empty_dirs.push_back(mount.path);
    const bool is_memory = volume->in_memory && sandbox.namespaces;
    if (is_memory && counted.insert(volume->name).second) start.memory.shared_directories.push_back(mount.path);
  }
  start.memory.others_limits = others_limits(self.plan, spec);
}

/// Binds what an ordinary node gives every container, unless the pod mounts a volume there.
void add_pod_files(const job& self, const pod_sandbox& sandbox, prepared_launch& prepared) {
  auto& binds = prepared.launch.binds;
  const auto add = [&binds](const bind& extra) {
    const bool is_wanted = io::exists(extra.source) && !std::ranges::contains(binds, extra.target, &bind::target);
    if (is_wanted) binds.insert(binds.begin(), extra);
    return is_wanted;
  };
  add({self.work_path("hosts"), "/etc/hosts"});
  add({self.work_path("resolv.conf"), "/etc/resolv.conf"});
  // The runtime binds its own where it sets the name.
  if (sandbox.namespaces) add({self.work_path("hostname"), "/etc/hostname"});
  add({"/dev/full", "/dev/full"});
  if (self.plan.interconnect) add({"/dev/infiniband", "/dev/infiniband"});
  const bool shares_shm =
      (sandbox.namespaces || has_several_images(self.plan)) && add({self.work_path("shm"), "/dev/shm"});
  if (shares_shm && sandbox.namespaces) prepared.start.memory.shared_directories.emplace_back("/dev/shm");

  if (self.plan.hides_credentials) return;
  // A glidein's own credentials lie outside the job's directory.
  const auto credentials = io::real_path(io::variable("_CONDOR_CREDS")).value_or("");
  if (!credentials.starts_with(self.directory + "/") || !add({credentials, credentials_path, true})) return;
  prepared.start.default_env["_CONDOR_CREDS"] = credentials_path;
  const auto token = io::real_path(io::variable("BEARER_TOKEN_FILE")).value_or("");
  if (token.starts_with(credentials + "/"))
    prepared.start.default_env["BEARER_TOKEN_FILE"] = credentials_path + token.substr(credentials.size());
}

bool enables_gpus(const strings& options) {
  return std::ranges::contains(options, "--nv") || std::ranges::contains(options, "--rocm") ||
         !io::variable("APPTAINER_NV").empty() || !io::variable("SINGULARITY_NV").empty();
}

/// The files hide the limits of the job's cgroup, so the slot's memory stands in for none.
shim::cgroup_limits limits_to_show(const job& self, const plan::container& spec) {
  const auto memory = spec.memory_limit > 0 ? spec.memory_limit : self.plan.memory_limit;
  return {.memory = memory > 0 ? memory : self.slot_memory_mib * k8s::mebibyte, .millicpus = spec.millicpu_limit};
}

/// The part that does not depend on an image.
shim::start_request base_start_request(const job& self, const plan::container& spec) {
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
  if (!spec.gpu_flag.empty()) copy_variables(device_lists, start.env);
  copy_variables(thread_counts, start.default_env);
  return start;
}

}  // namespace

result<prepared_launch> prepare_host_launch(const job& self, const pod_sandbox& sandbox, const plan::container& spec,
                                            const std::string& directory) {
  prepared_launch prepared{.start = base_start_request(self, spec)};
  auto& start = prepared.start;
  start.env.emplace("INTERLINK_VOLUMES", self.work_path("volumes"));
  // Without that file there is nothing to lay the pod's over.
  const bool needs_pods_resolver = sandbox.network.gateway() != nullptr && io::exists("/etc/resolv.conf");
  if (needs_pods_resolver) start.resolv_conf = self.work_path("resolv.conf");
  // The default path would be in the machine's own /dev.
  if (start.termination_path.starts_with("/dev/")) start.termination_path.clear();
  if (spec.script.empty()) return prepared;

  const auto script = directory + "/script";
  if (const auto written = io::write_file(script, spec.script, 0700); !written) return std::unexpected(written.error());
  const bool names_interpreter = !start.command.empty() || spec.script.starts_with("#!");
  if (!names_interpreter) start.command = {io::find_program("bash").value_or("sh")};
  start.command.push_back(script);
  return prepared;
}

result<prepared_launch> prepare_launch(const job& self, const pod_sandbox& sandbox, const plan::container& spec,
                                       const local_image& image, const string_map& pulled_volumes,
                                       const std::string& directory) {
  auto mounts = resolve_mounts(self, spec, sandbox.namespaces.has_value(), pulled_volumes);
  if (!mounts) return std::unexpected(mounts.error());
  prepared_launch prepared{.launch = {.image = image.path,
                                      .directory = directory,
                                      .binds = mounts->binds,
                                      .options = self.plan.runtime_options},
                           .start = base_start_request(self, spec),
                           .mounts = std::move(*mounts)};
  auto& launch = prepared.launch;
  auto& start = prepared.start;
  start.mounts = prepared.mounts.expected;
  if (!spec.gpu_flag.empty()) launch.options.push_back(spec.gpu_flag);
  launch.has_pods_ipc = sandbox.namespaces && sandbox.namespaces->has_ipc;
  if (!sandbox.namespaces) launch.hostname = self.plan.hostname;

  start.contained = true;
  start.image_env = image.settings.env;
  start.image_entrypoint = image.settings.entrypoint;
  start.image_args = image.settings.cmd;
  start.image_user = image.settings.user;
  if (start.working_dir.empty()) start.working_dir = image.settings.working_dir;
  start.security = spec.security.value_or(k8s::security_context{});
  start.hostname = self.plan.hostname;
  start.subordinate_ids = sandbox.has_subordinate_ids();
  start.max_copied_bytes = std::max(default_layer_bytes, spec.storage_limit) / 2;
  start.process_one = spec.process_one;
  start.gpus = enables_gpus(launch.options);
  start.uses_machines_files = start.gpus || self.plan.interconnect;
  start.volume_group = sandbox.volume_group;
  const bool has_limit = spec.memory_limit > 0 || self.plan.memory_limit > 0 || spec.millicpu_limit > 0;
  if (has_limit || sandbox.cgroup) start.shown_limits = limits_to_show(self, spec);
  launch.read_only_root = start.security.read_only_root;
  describe_volumes(self, sandbox, spec, start);
  add_pod_files(self, sandbox, prepared);
  if (!image.lost_capabilities.empty())
    prepared.notices.push_back("the image's file capabilities are not applied: " + image.lost_capabilities);

  if (sandbox.has_subordinate_ids() && !image.owners_file.empty())
    launch.binds.push_back({image.owners_file, shim::owners_path, true});
  if (image.has_variables_script) {
    const auto script = directory + "/variables.sh";
    if (const auto written = io::write_file(script, image::write_variables_script(start.image_env), 0755); !written)
      return std::unexpected(written.error());
    launch.binds.push_back({script, std::string(image::variables_script), true});
  }
  return prepared;
}

void share_pid_namespace(prepared_launch& prepared, std::shared_ptr<const io::file> pid_namespace) {
  prepared.pid_namespace = std::move(pid_namespace);
  prepared.launch.joins_pid_namespace = true;
  prepared.start.joins_pid_namespace = true;
  if (std::exchange(prepared.start.process_one, false))
    prepared.notices.emplace_back("htcondor-job.vk.io/process-one is not applied in a shared PID namespace");
}

shim::new_limits limits_after_resize(const job& self, const plan::container& spec) {
  return {spec.memory_limit, others_limits(self.plan, spec), limits_to_show(self, spec)};
}

void set_launch_mode(prepared_launch& prepared, lifecycle::launch_mode mode) {
  auto& launch = prepared.launch;
  launch.mode = mode;
  // A failed try may have left a layer of another kind.
  for (const auto* name : {"/upper", "/work"}) (void)io::remove_tree(launch.directory + name);
  claim_directories(launch, prepared.start.working_dir);
  prepared.start.lower_layer = mode.writable == lifecycle::layer::own ? lower_layer_of(launch) : "";
}

}  // namespace interlink::runner
