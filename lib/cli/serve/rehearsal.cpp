#include "cli/serve/rehearsal.hpp"

#include <unistd.h>

#include "cli/serve/api_listeners.hpp"
#include "cli/serve/present_listeners.hpp"
#include "common/io/system.hpp"
#include "common/plan/plan.hpp"
#include "daemon/htcondor/capacity/object.hpp"
#include "daemon/jobs/store/data_directory.hpp"

namespace interlink::daemon {
namespace {

/// systemd makes these two for the service before it starts.
constexpr const char* state_directory = "/var/lib/interlink-htcondor";
constexpr std::string_view runtime_directory = "/run/interlink-htcondor";
constexpr std::size_t max_copied_bytes = 16 << 20;

/// What cannot be read becomes a link, through which the start meets the same error.
result<> copy_for_rehearsal(const std::string& from, const std::string& to) {
  const auto content = io::read_file(from, max_copied_bytes);
  if (content) return io::write_file(to, *content);
  const bool is_gone = content.error().kind == fault::not_found;
  if (is_gone || symlink(from.c_str(), to.c_str()) == 0) return {};
  return io::system_failure("make", to);
}

/// Copies what a start reads, which is neither the logs nor the plans with their secrets.
result<> copy_data_directory(const std::string& from, const std::string& to) {
  auto done = io::make_directories(to + "/deleted");
  for (const auto& name : io::list_directory(from)) {
    if (done && name.ends_with(".json")) done = copy_for_rehearsal(cat(from, "/", name), cat(to, "/", name));
  }
  for (const auto& uid : io::list_directory(from + "/deleted")) {
    if (done) done = io::write_file(cat(to, "/deleted/", uid), "");
  }
  for (const auto& uid : io::list_directory(from + "/pods")) {
    const auto pod = "/pods/" + uid;
    if (done) done = io::make_directories(to + pod);
    if (done) done = copy_for_rehearsal(cat(from, pod, "/record"), cat(to, pod, "/record"));
  }
  return done;
}

/// A copy does not have the owners and modes. `blank` is a data directory that has just been made.
result<> check_rights_in(const std::string& directory, const std::string& blank) {
  auto nearest = directory;
  while (!io::exists(nearest) && nearest != "/") nearest = io::parent_of(nearest);
  if (!io::is_directory(nearest)) return fail(cat("DataRootFolder: ", nearest, " is not a directory"));
  if (access(nearest.c_str(), W_OK | X_OK) != 0) return io::system_failure("write to", nearest);
  for (const auto& name : io::list_directory(blank)) {
    const auto path = cat(directory, "/", name);
    if (!io::exists(path)) continue;
    const bool is_directory = io::is_directory(cat(blank, "/", name));
    if (is_directory != io::is_directory(path))
      return fail(cat(path, is_directory ? " is not" : " is", " a directory"));
    if (access(path.c_str(), R_OK | W_OK) != 0) return io::system_failure("read and write", path);
  }
  return {};
}

result<> move_data_directory(config::settings& config, const std::string& scratch, bool is_service) {
  const auto real = std::exchange(config.data_directory, scratch + "/data");
  const bool is_left_to_systemd =
      is_service && plan::lies_below(real, {state_directory}) && !io::exists(state_directory);
  if (is_left_to_systemd) return {};
  const auto blank = io::run(store::data_directory::open(scratch + "/blank"));
  if (!blank) return std::unexpected(blank.error());
  return check_rights_in(real, scratch + "/blank").and_then([&] {
    return copy_data_directory(real, config.data_directory);
  });
}

/// Whether the folder of the socket is missing now, and will be there when the daemon comes to listen.
bool is_socket_folder_yet_to_be_made(const config::settings& config, bool is_service) {
  const auto folder = io::parent_of(config.socket);
  const bool will_be_made =
      plan::lies_below(config.data_directory, {folder}) || (is_service && folder == runtime_directory);
  return will_be_made && !io::exists(folder);
}

/// Has the kernel choose the port of a listener whose own is taken by its predecessor.
class port_chooser {
 public:
  /// A listener that collides with an earlier one keeps its port, so that it fails here too.
  void replace(const std::string& host, int& port) {
    const auto address = io::tcp_address(host, port);
    if (!address) return;
    const auto collides = [&address](const io::socket_address& other) {
      const bool shares_the_host = other.host == address->host || other.is_wildcard() || address->is_wildcard();
      return other.port == address->port && shares_the_host;
    };
    if (std::ranges::any_of(replaced_, collides)) return;
    replaced_.push_back(*address);
    port = 0;
  }

 private:
  std::vector<io::socket_address> replaced_;
};

std::string kubelet_host(const config::settings& config) {
  const auto& configured = config.kubernetes->listen_address;
  return configured.empty() ? capacity::internal_address(config, io::own_addresses()) : configured;
}

}  // namespace

result<std::string> prepare_rehearsal(config::settings& config, const std::string& scratch, bool is_service) {
  if (chdir(scratch.c_str()) != 0) return io::system_failure("enter", scratch);
  const auto running = find_running_daemon(config.data_directory);
  const auto is_ours = [&running](int port) { return running && running->may_listen_on(port); };
  const auto from_systemd = is_service ? list_socket_unit() : std::vector<io::socket_address>();
  const auto is_inherited = has_configured_listener(from_systemd, config);
  if (!is_inherited) return std::unexpected(is_inherited.error());

  port_chooser ports;
  if (config.socket.empty()) {
    if (*is_inherited || is_ours(config.port)) ports.replace(config.address, config.port);
  } else {
    const bool is_in_use = *is_inherited || (running && io::exists(config.socket));
    if (is_in_use || is_socket_folder_yet_to_be_made(config, is_service)) config.socket = "api.sock";
  }
  if (config.link && is_ours(config.link->port)) ports.replace(config.link->address, config.link->port);
  if (config.kubernetes && is_ours(config.node.kubelet_port))
    ports.replace(kubelet_host(config), config.node.kubelet_port);

  auto words =
      cat(running ? "a daemon runs, and could start again" : "the daemon can start", " in ", config.data_directory);
  return move_data_directory(config, scratch, is_service).transform([&] { return words; });
}

}  // namespace interlink::daemon
