#pragma once

#include <functional>

#include "cli/serve/serve.hpp"

/// The commands beside `serve`. Each returns its exit code; results go to stdout, and all else to stderr.
namespace interlink::cli {

/// The flags of `run`.
struct run_options {
  strings manifests;
  int wait_for_daemon_seconds = 0;
};

/// Runs a pod through the daemon, as interLink would, and ends with the pod's result.
int run_pod(const config::settings& config, const run_options& options);
int list_pods(const config::settings& config, bool as_json);
int show_inventory(const config::settings& config, bool as_json);

/// The flags of `delete`.
struct delete_options {
  strings pods;
  bool unasked = false;
};

/// Deletes none unless each name stands for exactly one pod.
int delete_pods(const config::settings& config, const delete_options& options);

/// The flags of `exec`.
struct exec_options {
  std::string pod;
  std::string container;  // empty: the first
  strings command;
  bool input = false;
  bool terminal = false;
};

/// Ends with the command's exit code.
int exec_in_pod(const config::settings& config, const exec_options& options);

/// The flags of `port-forward`.
struct forward_options {
  std::string pod;
  strings ports;  // each [LOCAL:]REMOTE
};

/// Listens on loopback until it is stopped, or the daemon is.
int forward_ports(const config::settings& config, const forward_options& options);

/// The flags of `check`.
struct check_options {
  bool job = false;
  int timeout_seconds = 300;
  strings daemon_arguments;  // those of its flags that `serve` has too, as they were given
  std::function<result<daemon::serve_options>(const strings&)> parse_serve_flags;
};

/// Tests the configuration, the daemon's start and the pool, with or without a running daemon.
int check_setup(const check_options& options);

}  // namespace interlink::cli
