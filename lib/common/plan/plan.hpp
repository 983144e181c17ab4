#pragma once

#include "common/k8s/image_name.hpp"
#include "common/k8s/pod_types.hpp"
#include "common/k8s/probe.hpp"
#include "common/k8s/quantity.hpp"
#include "common/k8s/security_context.hpp"
#include "common/util/json.hpp"
#include "common/util/result.hpp"
#include "common/util/stored_key.hpp"
#include "common/util/time.hpp"

/// All that the runner needs to run a pod. It is stored and sent as JSON (common/util/stored.hpp), and holds secrets.
namespace interlink::plan {

/// A plan has version 2 only if a runner of version 1 would run it wrongly, as without its NetworkPolicy.
inline constexpr int format_version = 2;
inline constexpr std::size_t max_bytes = 256 << 20;
/// File names in the job's directory.
inline constexpr std::string_view plan_file = "interlink-plan.json";
inline constexpr std::string_view journal_file = "interlink-journal";
/// An empty file below the data directory that goes with each spooled job. HTCondor holds a job whose output file is
/// missing, and it may be evicted before the runner has made one.
inline constexpr std::string_view blank_journal = "blank/interlink-journal";
static_assert(blank_journal.ends_with(journal_file));
/// The directory whose files HTCondor uploads when the job ends. It too comes with the job, empty.
inline constexpr std::string_view outbox = "interlink-out";
inline constexpr std::string_view blank_outbox = "blank/interlink-out";
static_assert(blank_outbox.ends_with(outbox));

/// The archive of the emptyDirs that a pod keeps over an eviction. It too comes with the job, empty, and HTCondor sends
/// the last one that it has received whole in its place.
inline constexpr std::string_view checkpoint_file = "interlink-checkpoint.tar";
inline constexpr std::string_view blank_checkpoint = "blank/interlink-checkpoint.tar";
static_assert(blank_checkpoint.ends_with(checkpoint_file));

/// Stand in a plan for the downward API's addresses, which only the runner knows.
inline constexpr std::string_view pod_ip_mark = "interlink-pod-ip-4f1c9a7e2b6d";
inline constexpr std::string_view host_ip_mark = "interlink-host-ip-4f1c9a7e2b6d";

/// The signal (SIGUSR2) by which a runner that has started nothing ends itself, to get another machine. Any exit code
/// could be a container's.
inline constexpr int requeue_signal = 12;

/// The machine attribute that lists the InfiniBand device families, joined by commas.
inline constexpr std::string_view hca_families_attribute = "InterlinkHCAFamilies";

struct file {
  std::string path;
  std::string content;  // base64
  unsigned mode = 0;
};
BOOST_DESCRIBE_STRUCT(file, (), (path, content, mode))

/// An image to bring to the execute machine.
struct image_source {
  std::string owner;  // the name of the container that needs it, or volumes/NAME
  std::string image;  // a path or URL
  k8s::pull_policy pull = k8s::pull_policy::if_not_present;
  strings logins;  // to try in turn, each USER:PASSWORD in base64
  strings roots;   // if any, a local image with its links resolved must lie below one
};
BOOST_DESCRIBE_STRUCT(image_source, (), (owner, image, pull, logins, roots))

enum class volume_kind : std::uint8_t {
  empty_dir,  // a writable directory of the job's
  projected,  // a read-only one with `files`: a configMap, secret, downwardAPI or projected volume
  host_path,  // `host_path` on the execute machine: a hostPath, persistentVolumeClaim or nfs volume
  image,      // the files of `image`, read-only. If that is a directory, `host_path` names it too.
};

/// A claim's folder below a directory of Policy.StorageClasses.
struct shared_folder {
  std::string root;        // that directory
  std::string marker;      // a file in it, which shows that its file system is mounted. Empty in the job that makes it.
  std::string name;        // the folder's
  std::string volume_uid;  // its PersistentVolume's
};
BOOST_DESCRIBE_STRUCT(shared_folder, (), (root, marker, name, volume_uid))

/// A service account token that a volume projects.
struct token_request {
  std::string volume;
  std::string path;
  std::string service_account;
  std::string audience;      // empty: the API server's
  std::int64_t seconds = 0;  // of life
};
BOOST_DESCRIBE_STRUCT(token_request, (), (volume, path, service_account, audience, seconds))

/// A volume that at least one container mounts.
struct volume {
  std::string name;
  std::vector<file> files;
  bool read_only = false;
  std::string host_path;
  std::string host_type;  // Kubernetes' hostPath.type
  strings allowed_roots;  // if any, the path with its links resolved must lie below one
  bool in_memory = false;
  std::int64_t size_limit = 0;
  timestamp tokens_expire = 0;  // when the first of the projected tokens among `files` does; 0: there are none
  std::optional<image_source> image;
  std::optional<shared_folder> folder;  // it lies below `host_path`
  strings closed_roots;  // the path with its links resolved must lie neither below nor above one of these

  [[nodiscard]] bool is_pulled() const { return image && host_path.empty(); }
  /// The stored format has no key for the kind, so it follows from the members that are stored.
  [[nodiscard]] volume_kind kind() const {
    if (image) return volume_kind::image;
    if (!host_path.empty()) return volume_kind::host_path;
    return read_only ? volume_kind::projected : volume_kind::empty_dir;
  }
};
BOOST_DESCRIBE_STRUCT(volume, (),
                      (name, files, read_only, host_path, host_type, allowed_roots, in_memory, size_limit,
                       tokens_expire, image, folder, closed_roots))

struct container {
  std::string name;
  k8s::container_role role = k8s::container_role::main;
  std::string image;   // a path or URL; empty in host mode
  std::string script;  // in host mode, what `command` is to interpret
  strings command;
  strings args;
  string_map env;
  std::string working_dir;
  std::vector<k8s::mount> mounts;
  k8s::probe_set probes;
  std::optional<k8s::handler> post_start;
  std::optional<k8s::handler> pre_stop;
  std::string stop_signal;
  std::string termination_path;
  bool logs_as_message = false;
  std::int64_t memory_limit = 0;
  std::int64_t millicpu_limit = 0;  // its own, or else the pod's; enforced only in a cgroup of the container's own
  std::int64_t storage_limit = 0;   // ephemeral-storage
  std::string gpu_flag;
  k8s::pull_policy pull = k8s::pull_policy::if_not_present;
  std::string login;    // for the image's registry, as USER:PASSWORD in base64
  strings more_logins;  // to try after `login`, which is all that an older runner reads
  strings image_roots;  // if any, a local image with its links resolved must lie below one
  std::optional<k8s::security_context> security;
  bool process_one = false;  // the command is process 1, in place of the shim
  std::optional<k8s::console> console;
  std::optional<k8s::restart_policy> restart;  // its own, in place of the pod's; a sidecar has none
  std::vector<k8s::restart_rule> restart_rules;
  std::vector<k8s::file_variable> file_variables;
  std::string process_target;  // the container whose processes an ephemeral one sees

  // These are for a pod that takes updates.
  std::string config_error;    // why it cannot start. Its variables and its command are then missing.
  bool reads_objects = false;  // a variable comes from a ConfigMap or a Secret
  std::string edited_image;    // the image as the pod names it, unless the job was submitted with that one
  std::string resize_key;      // the resources whose resizePolicy is RestartContainer, as text

  static constexpr std::array stored_keys{stored::key{"role", "part"}};
};
BOOST_DESCRIBE_STRUCT(container, (),
                      (name, role, image, script, command, args, env, working_dir, mounts, probes, post_start, pre_stop,
                       stop_signal, termination_path, logs_as_message, memory_limit, gpu_flag, pull, login, image_roots,
                       millicpu_limit, storage_limit, security, process_one, console, restart, more_logins,
                       restart_rules, file_variables, process_target, config_error, reads_objects, edited_image,
                       resize_key))

/// A file of an emptyDir that comes from a URL, or goes to one.
struct transfer {
  std::string volume;
  std::string name;
  std::string file;  // where HTCondor puts it or takes it from, below the job's directory
  std::string url;
};
BOOST_DESCRIBE_STRUCT(transfer, (), (volume, name, file, url))

/// Where the runner calls the daemon, which certificates it trusts there, and how it authenticates.
struct link_target {
  std::string url;
  std::string certificate;  // the daemon's own, trusted under any name
  std::string authorities;  // empty: the machine's
  std::string proxy;        // empty: as the job's variables say
  std::string pod;
  std::string secret;
};
BOOST_DESCRIBE_STRUCT(link_target, (), (url, certificate, authorities, proxy, pod, secret))

/// The pod's place in the cluster's network. The rest comes over its packet link, since it can change.
struct cluster_network {
  std::string address;
  std::string domain;  // such as cluster.local
  std::string namespace_name;
  bool asks_cluster_dns = false;  // its dnsPolicy is ClusterFirst
};
BOOST_DESCRIBE_STRUCT(cluster_network, (), (address, domain, namespace_name, asks_cluster_dns))

/// A network namespace with a way out through the machine's sockets.
struct own_network {
  bool is_required = false;  // otherwise a machine that forbids it gives the pod the machine's network
  std::vector<k8s::port_mapping> ports;
  std::optional<cluster_network> cluster;
};
BOOST_DESCRIBE_STRUCT(own_network, (), (is_required, ports, cluster))

/// What the pod's resolv.conf has beside the machine's settings, or in their place.
struct dns_settings {
  k8s::dns_config added;
  bool replaces_machines = false;
};
BOOST_DESCRIBE_STRUCT(dns_settings, (), (added, replaces_machines))

struct pod_plan {  // NOLINT(clang-analyzer-optin.performance.Padding): grouped for the reader
  int version = 1;
  std::string name;
  k8s::restart_policy restart = k8s::restart_policy::never;
  int grace_period = 0;
  timestamp deadline = 0;
  std::int64_t memory_limit = 0;      // for all containers together; 0: none
  std::vector<container> containers;  // init containers and sidecars first. An update adds the ephemeral ones.
  bool shares_processes = false;
  std::vector<volume> volumes;
  std::optional<std::uint32_t> fs_group;

  std::string runtime;  // a name to look for, or a path
  strings runtime_options;
  std::string image_cache;
  std::string pre_exec_script;  // shell, run before the containers
  string_map pre_exec_env;
  bool mesh = false;  // the pre-exec script writes $TMPDIR/mesh.sh, through which the containers are to be started
  bool private_network = false;        // a loopback and nothing else
  std::optional<own_network> network;  // with neither, the pod is on the machine's network
  std::optional<dns_settings> dns;
  string_map sysctls;
  bool interconnect = false;
  strings daemon_networks;

  bool spooled = false;  // the journal is a file in the job's directory in place of stdout
  std::int64_t max_log_bytes = 0;

  std::string hostname;  // empty: the machine's
  std::string full_hostname;
  std::vector<k8s::host_alias> host_aliases;
  std::vector<k8s::port> ports;  // those that the pod needs if it is on the machine's network
  std::int64_t image_cache_bytes = 0;
  int pull_timeout = 0;
  bool may_requeue = false;  // HTCondor puts the job back in the queue if the runner ends by `requeue_signal`
  strings notices;           // what the pod asks for and will not get

  std::vector<transfer> inputs;
  std::vector<transfer> outputs;
  strings kept_volumes;  // see `checkpoint_file`
  std::int64_t max_checkpoint_bytes = 0;
  bool hides_credentials = false;  // the job's OAuth tokens are for its transfers alone

  std::optional<link_target> link;
  bool live_volumes = false;  // the link may bring new files for the projected volumes
  /// From then on the plan's tokens or registry logins may be out of date, so a runner that starts later lets the link
  /// bring new ones first. 0: never.
  timestamp refresh_after = 0;
  /// The job went ahead of these, so nothing starts before the link has brought their volumes.
  std::vector<token_request> pending_tokens;
  /// If it is not 0, the link brings each `pod_update`, and this is when the plan was made.
  timestamp updated_at = 0;
  /// If it is not 0, no container starts before the link says that the pod's gang has gathered. In seconds.
  int gang_timeout = 0;

  static constexpr std::array stored_keys{stored::key{"pre_exec_script", "prelude"},
                                          stored::key{"pre_exec_env", "prelude_env"}};
};
BOOST_DESCRIBE_STRUCT(pod_plan, (),
                      (version, name, restart, grace_period, deadline, containers, volumes, runtime, runtime_options,
                       image_cache, pre_exec_script, pre_exec_env, mesh, private_network, interconnect, daemon_networks,
                       spooled, max_log_bytes, hostname, full_hostname, host_aliases, ports, image_cache_bytes,
                       pull_timeout, may_requeue, notices, inputs, outputs, hides_credentials, link, live_volumes,
                       memory_limit, refresh_after, network, dns, sysctls, fs_group, shares_processes, updated_at,
                       gang_timeout, kept_volumes, max_checkpoint_bytes, pending_tokens))

std::string encode(const pod_plan& plan);
result<pod_plan> decode(std::string_view text);

image_source image_of(const container& spec);

/// The link's `container_logins` has an owner's first login under its name, where every runner looks, and the others
/// under the name and a `+`, joined by spaces.
void put_logins(string_map& message, const image_source& source);
/// Nothing if the message does not name the owner.
std::optional<strings> find_logins(const string_map& message, const std::string& owner);

/// Job.ImagePullTimeoutSeconds, or its default for a plan that has none.
std::chrono::seconds pull_timeout_of(const pod_plan& plan);

/// Null unless the pod is part of the cluster's network.
const cluster_network* cluster_network_of(const pod_plan& plan);

/// Replaces a mark wherever a variable of the container may have been expanded.
void fill_in_mark(container& spec, std::string_view mark, std::string_view value);
/// Puts the pod's address and the machine's where the marks are.
void fill_in_addresses(pod_plan& plan, std::string_view machine_address);

/// Whether the pod, or one of its containers, has the restart policy Never. A second attempt of the job would start
/// every container anew, so there is none once the first has started any.
bool runs_only_once(const pod_plan& plan);

/// Whether the daemon may run the container's probes, provided that it can reach the machine: they are all network
/// probes of the pod's own address, and nothing in the job waits for their verdict.
bool daemon_may_probe(const pod_plan& plan, const container& probed);
/// The file or directory that an image source reads on the execute machine, if it is one.
std::optional<std::string_view> local_source(std::string_view image);
/// Whether `path` is one of `roots` or lies below one.
bool lies_below(std::string_view path, const strings& roots);
/// Whether one of the two lies below the other, or they are the same.
bool paths_overlap(const std::string& first, const std::string& second);

}  // namespace interlink::plan
