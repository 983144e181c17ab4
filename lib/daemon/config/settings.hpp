#pragma once

#include <cstdint>
#include <map>
#include <optional>

#include "common/k8s/image_name.hpp"
#include "common/k8s/quantity.hpp"
#include "common/plan/transfer_url.hpp"
#include "common/util/json.hpp"

/// The daemon's validated configuration. docs/reference/configuration.md describes each key.
namespace interlink::config {

/// A Kubernetes taint of the node.
struct taint {
  std::string key;
  std::string value;
  std::string effect;
};

/// How HTCondor's tools reach the pool. Paths are absolute.
struct htcondor_settings {
  std::string config_file;
  std::string collector_host;
  std::string schedd_host;
  std::string schedd_name;
  std::string auth_method;
  std::string ca_directory;
  std::string certificate_file;
  std::string key_file;
  std::string proxy_file;
  std::string token_file;
  std::string bearer_token_file;
  std::string tool_debug;

  /// Whether jobs are spooled to a schedd that shares no file system with the daemon.
  [[nodiscard]] bool remote() const { return !collector_host.empty() && !schedd_host.empty(); }
};

/// An entry of AccessPoints. The one without a name is the one that the flags describe.
struct access_point {
  std::string name;
  std::string collector;  // empty, like the schedd: as the flags say
  std::string schedd;
  std::string token_file;
  strings namespaces;
  int max_jobs = 0;  // 0: no limit
};

/// How jobs find Apptainer and their images.
struct runtime_settings {
  std::string name = "singularity";
  std::string path;
  strings options;
  std::string command_prefix;
  bool export_pod_data = true;
  std::string image_prefix = "docker://";
  string_map image_overrides;
  std::string image_cache;
  std::int64_t image_cache_bytes = 20 * k8s::gibibyte;
  std::string registry_auth_file;
  k8s::registry_logins logins;  // what that file holds
};

/// Upper bounds on the figures that the node reports.
struct quota_settings {
  std::optional<k8s::quantity> cpu;
  std::optional<k8s::quantity> memory;
  std::optional<k8s::quantity> pods;
  std::optional<k8s::quantity> gpu;
};

enum class capacity_mode : std::uint8_t { available, total };

/// The section Capacity.
struct capacity_settings {
  std::string script;
  std::optional<capacity_mode> mode;  // nothing: the default, which depends on the frontend
  int refresh_seconds = 15;
  k8s::quantity minimum_cpu = k8s::quantity::of(1);
  k8s::quantity minimum_memory = k8s::quantity::of(1024 * k8s::mebibyte);
  quota_settings quota;
};

/// The section Node.
struct node_settings {
  std::string name = "htcondor";
  std::string internal_ip;
  int kubelet_port = 10250;
  string_map labels;
  int not_ready_after_seconds = 300;
};

/// Storage that the inventory leaves out.
struct storage_exclusion {
  std::string node_filter;  // a regular expression
  strings classes;
};

/// One entry of the GPU registry.
struct gpu_model {
  std::string vendor;
  std::string model;
  std::string interface;
  std::int64_t memory_mib = 0;
  auto operator<=>(const gpu_model&) const = default;
};

/// By PCI ids in lower case, such as 10de:20b0.
using gpu_models = std::map<std::string, gpu_model, std::less<>>;

/// The section Inventory.
struct inventory_settings {
  strings cluster_storage;
  strings excluded_nodes;  // regular expressions, searched for in the machine's name
  std::vector<storage_exclusion> excluded_storage;
  strings interconnect_patterns;
  std::string gpu_registry;
  gpu_models gpus;  // what that file holds
};

/// The section Probes.
struct probe_settings {
  bool enabled = true;
  std::optional<strings> daemon_networks;  // CIDR; absent: this host's own addresses
  bool report_waiting_until_ready = true;
};

/// The value of an entry of Job.Attributes.
struct job_attribute {
  std::string text;
  bool literal = false;  // a number or a Boolean, in place of a string
};

/// What HTCondor's transfer plugins prove themselves with. The files are on the access point.
struct transfer_credentials {
  string_map oauth_services;  // by scheme
  std::string s3_key_id_file;
  std::string s3_secret_file;
  std::string s3_region;
};

/// The section Job, or a flavor.
struct job_settings {
  k8s::quantity default_cpu = k8s::quantity::of(1);
  k8s::quantity default_memory = k8s::quantity::of(512 * k8s::mebibyte);
  std::optional<k8s::quantity> default_disk;
  std::string requirements;
  std::map<std::string, job_attribute> attributes;
  strings allowed_attributes;
  string_map accounting_groups;
  strings submit_lines;
  /// These two are what SubmitLines gives as transfer_input_files and use_oauth_services, to be merged with a pod's.
  strings input_files;
  strings oauth_services;
  transfer_credentials credentials;
  int queue_timeout_seconds = 0;
  int image_pull_timeout_seconds = 900;
  static constexpr int default_hold_timeout = 600;
  int hold_timeout_seconds = default_hold_timeout;
  std::optional<int> keep_claim_seconds;  // nothing: the default, which depends on what the job requests
  int gang_timeout_seconds = 600;
  k8s::quantity max_checkpoint_size = k8s::quantity::of(k8s::gibibyte);
  std::string runner_path;
  strings architectures;  // by `architecture::name`; empty: the daemon's own
};

/// What a pod may ask for beyond its containers.
struct policy_settings {
  bool host_mode = false;
  bool shell_annotations = false;
  strings host_paths{"/cvmfs"};
  string_map claims;  // by NAMESPACE/NAME, or by */NAME for every namespace
  string_map nfs;     // by SERVER:/EXPORT
  std::vector<transfer_url> transfer_urls;
  strings runtime_classes{"nvidia", "runc", "crun"};  // the names that ask for nothing that a job lacks
  bool exec = true;
  bool port_forward = true;
  bool host_network = true;
  string_map storage_classes;  // by name, the directory below which the class's claims get their folders
};

/// The section Network.
struct network_settings {
  bool is_host_by_default = false;  // Default: host
  std::string pod_cidr;             // if not empty, the node's pods are part of the cluster's network
  std::string cluster_dns;          // empty: the Service kube-system/kube-dns
  std::string cluster_domain = "cluster.local";
};

/// The daemon as a node of its own.
struct kubernetes_settings {
  std::string kubeconfig;      // empty: the service account of the daemon's pod
  std::string listen_address;  // empty: the node's own
  std::string client_ca_file;
  std::string certificate_file;
  std::string key_file;
  bool requests_certificate = false;
  std::optional<bool> node_certificate;  // nothing: only with a kubeconfig that `join` has written
  bool default_taint = true;
  int outage_tolerance_seconds = 86400;  // what the cluster's default tolerations of a lost node are raised to
  bool operator==(const kubernetes_settings&) const = default;
};

/// Where the runners call the daemon.
struct link_settings {
  std::string address = "0.0.0.0";
  int port = 8443;
  std::string url;  // as https://; empty: the address and the port
  std::string ca_file;
  std::string proxy;
  bool operator==(const link_settings&) const = default;
};

/// The whole configuration: the file, the environment and the flags.
struct settings {
  std::string address = "127.0.0.1";
  int port = 8000;
  std::string socket;
  std::vector<std::uint32_t> sidecar_uids;    // who may call over loopback TCP, beside the daemon's user and root
  std::string data_directory = ".interlink";  // absolute once loaded
  bool verbose = false;
  bool errors_only = false;
  std::int64_t max_log_bytes = 64 * k8s::mebibyte;  // MaxPodLogSize, a quantity of at least 2Mi
  std::int64_t max_total_log_bytes = 10 * k8s::gibibyte;
  int delete_unasked_seconds = 3600;  // 0: never
  int queue_poll_seconds = 0;         // QueuePollSeconds; 0: 5, or 2 with a remote schedd

  htcondor_settings htcondor;
  std::vector<access_point> access_points{{}};  // never empty
  runtime_settings runtime;
  std::optional<std::vector<taint>> taints;
  capacity_settings capacity;
  node_settings node;
  inventory_settings inventory;
  probe_settings probes;
  job_settings job;
  std::map<std::string, job_settings, std::less<>> flavors;  // each with `job` beneath its own keys
  std::string default_flavor;
  policy_settings policy;
  network_settings network;
  std::optional<kubernetes_settings> kubernetes;
  std::optional<link_settings> link;

  /// The settings of a pod that names no flavor.
  [[nodiscard]] const job_settings& default_job() const {
    return default_flavor.empty() ? job : flavors.at(default_flavor);
  }
  /// Whether the file has the section AccessPoints.
  [[nodiscard]] bool names_access_points() const { return !access_points.front().name.empty(); }
  /// How HTCondor's tools reach one of them.
  [[nodiscard]] htcondor_settings htcondor_for(const access_point& entry) const;
};

}  // namespace interlink::config
