#pragma once

#include <boost/describe/class.hpp>
#include <boost/describe/enum.hpp>
#include <optional>

#include "common/util/text.hpp"

/// The parts of a PodSpec that go into a plan as they are.
namespace interlink::k8s {

enum class restart_policy : std::uint8_t { never, on_failure, always };
BOOST_DESCRIBE_ENUM(restart_policy, never, on_failure, always)

enum class container_role : std::uint8_t { main, init, sidecar, ephemeral };
BOOST_DESCRIBE_ENUM(container_role, main, init, sidecar, ephemeral)

/// An entry of `restartPolicyRules`, whose action is Restart.
struct restart_rule {
  std::vector<int> exit_codes;
  bool is_negated = false;  // the operator is NotIn

  [[nodiscard]] bool matches(int exit_code) const;
};
BOOST_DESCRIBE_STRUCT(restart_rule, (), (exit_codes, is_negated))

/// A variable with a `fileKeyRef`, whose value is not known before its container starts.
struct file_variable {
  std::string name;
  std::string volume;
  std::string path;
  std::string key;
  bool is_optional = false;
  std::optional<std::string> earlier;  // the value that an earlier entry gives the same name

  /// Stands for the value until then, also where `$(NAME)` has been expanded.
  [[nodiscard]] std::string mark() const;
};
BOOST_DESCRIBE_STRUCT(file_variable, (), (name, volume, path, key, is_optional, earlier))

/// A mount's `recursiveReadOnly`.
enum class recursive_read_only : std::uint8_t { disabled, if_possible, enabled };
BOOST_DESCRIBE_ENUM(recursive_read_only, disabled, if_possible, enabled)

/// An entry of a container's `volumeMounts`.
struct mount {
  std::string volume;
  std::string path;
  std::string sub_path;
  bool read_only = false;
  recursive_read_only recursion = recursive_read_only::disabled;
};
BOOST_DESCRIBE_STRUCT(mount, (), (volume, path, sub_path, read_only, recursion))

/// A port that a container declares.
struct port {
  std::uint16_t number = 0;
  bool udp = false;
  auto operator<=>(const port&) const = default;
};
BOOST_DESCRIBE_STRUCT(port, (), (number, udp))

/// A port of the machine that leads to one of the pod's.
struct port_mapping {
  port on_machine;
  std::uint16_t in_pod = 0;
  std::string host_ip;  // empty: all of the machine's addresses
  auto operator<=>(const port_mapping&) const = default;
};
BOOST_DESCRIBE_STRUCT(port_mapping, (), (on_machine, in_pod, host_ip))

/// A PodDNSConfig, or what a resolv.conf says.
struct dns_config {
  strings nameservers;
  strings searches;
  strings options;  // each NAME or NAME:VALUE
  bool operator==(const dns_config&) const = default;
};
BOOST_DESCRIBE_STRUCT(dns_config, (), (nameservers, searches, options))

/// A line of /etc/hosts.
struct host_alias {
  std::string address;
  strings names;
};
BOOST_DESCRIBE_STRUCT(host_alias, (), (address, names))

/// A container's `stdin`, `stdinOnce` and `tty`.
struct console {
  bool input = false;
  bool input_once = false;
  bool terminal = false;
};
BOOST_DESCRIBE_STRUCT(console, (), (input, input_once, terminal))

/// A path that stays inside its directory, in canonical form; nothing if it could leave.
std::optional<std::string> contained_path(std::string_view path);

}  // namespace interlink::k8s
