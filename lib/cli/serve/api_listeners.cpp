#include "cli/serve/api_listeners.hpp"

#include <unistd.h>

#include <filesystem>

#include "common/io/peer_user.hpp"
#include "common/util/log.hpp"
#include "common/util/metrics.hpp"

namespace interlink::daemon {
namespace {

constexpr metrics::family refused_users{"interlink_api_user_refusals_total",
                                        "Connections to the API from local users that it does not serve."};
/// Any user of the machine can cause a refusal, and must not be able to fill the log.
constexpr duration refusal_log_period = 1min;

bool is_owner(std::uint32_t uid) { return uid == 0 || uid == geteuid(); }

/// For the daemon's own Unix socket, whose mode decides who can connect.
result<http::caller_role> accept_any_user(int socket) {
  const auto uid = io::peer_user(socket).value_or(std::nullopt);
  if (uid && is_owner(*uid)) return http::caller_role::owner;
  return http::caller_role::other;
}

/// Refuses the connections of local users that the settings do not name.
class local_user_filter {
 public:
  explicit local_user_filter(const config::settings& config)
      : config_(&config), refusals_(&metrics::counter(refused_users)) {}

  result<http::caller_role> operator()(int socket) {
    auto role = role_of_caller(socket);
    if (role) return role;
    ++*refusals_;
    if (steady_now() >= next_log_) {
      next_log_ = steady_now() + refusal_log_period;
      log::warning("a call of the API was refused: ", role.error().message);
    }
    return role;
  }

 private:
  [[nodiscard]] result<http::caller_role> role_of_caller(int socket) const {
    const auto user = io::peer_user(socket);
    if (!user) return fail("the daemon cannot tell which local user calls: " + user.error().message);
    // Other machines can connect only where the config names such an address.
    if (!*user) return http::caller_role::other;
    const auto uid = **user;
    if (is_owner(uid)) return http::caller_role::owner;
    if (std::ranges::contains(config_->sidecar_uids, uid)) return http::caller_role::other;
    return fail(cat("the daemon serves only its own user, root and SidecarUsers; `SidecarUsers: [", uid,
                    "]` in its config would allow this caller"));
  }

  const config::settings* config_;
  std::uint64_t* refusals_;
  instant next_log_;
};

bool is_configured_address(const io::socket_address& address, const config::settings& config) {
  if (config.socket.empty()) return !address.is_unix() && address.port == config.port;
  std::error_code missing;
  return address.is_unix() && std::filesystem::equivalent(address.host, config.socket, missing);
}

/// `ListenStream=8000` means every address, which would open the API to the network although the config does not.
result<> check_exposure(const io::socket_address& address, const config::settings& config) {
  if (address.is_unix() || address.is_loopback()) return {};
  const auto configured = io::tcp_address(config.address, config.port);
  if (configured && (configured->is_wildcard() || configured->host == address.host)) return {};
  return fail(cat("systemd's socket listens on ", address.text(), ", where other machines could run jobs, but ",
                  "SidecarAddress is ", config.address, "; give ListenStream that address, or change SidecarAddress"));
}

}  // namespace

result<bool> has_configured_listener(const std::vector<io::socket_address>& inherited, const config::settings& config) {
  for (const auto& address : inherited) {
    if (const auto allowed = check_exposure(address, config); !allowed) return std::unexpected(allowed.error());
  }
  return std::ranges::any_of(inherited, [&](const auto& address) { return is_configured_address(address, config); });
}

result<strings> open_api_listeners(http::server& server, const config::settings& config,
                                   std::vector<io::file> inherited) {
  std::vector<io::socket_address> passed;
  strings addresses;
  for (const auto& listener : inherited) {
    passed.push_back(io::local_address(listener.get()).value_or(io::socket_address()));
    addresses.push_back(passed.back().text() + " (from systemd)");
  }
  const auto has_configured_address = has_configured_listener(passed, config);
  if (!has_configured_address) return std::unexpected(has_configured_address.error());
  // A Unix socket gets the filter too, since systemd's default mode lets every user connect.
  const local_user_filter filter(config);
  for (auto& listener : inherited) {
    if (const auto adopted = server.adopt(std::move(listener), filter); !adopted)
      return std::unexpected(adopted.error());
  }
  if (*has_configured_address) return addresses;

  if (config.socket.empty()) {
    if (const auto port = server.listen(config.address, config.port, filter); !port)
      return fail("SidecarAddress and SidecarPort: " + port.error().message);
    addresses.push_back(cat(config.address, ":", config.port));
  } else {
    if (const auto bound = server.listen(config.socket, accept_any_user); !bound)
      return fail("Socket: " + bound.error().message);
    addresses.push_back(config.socket);
  }
  if (!inherited.empty()) {
    log::warning("calls of ", addresses.back(),
                 " are lost during a restart, until the socket unit has ListenStream=", addresses.back());
  }
  return addresses;
}

}  // namespace interlink::daemon
