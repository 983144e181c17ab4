#pragma once

#include <boost/describe/class.hpp>
#include <boost/describe/enum.hpp>
#include <cstdint>
#include <optional>

#include "common/util/text.hpp"

/// Probes and hooks, with their defaults applied and their ports resolved. Plans and pod records store them.
namespace interlink::k8s {

enum class mechanism : std::uint8_t { exec, http, https, tcp, grpc, sleep };
BOOST_DESCRIBE_ENUM(mechanism, exec, http, https, tcp, grpc, sleep)

/// An entry of `httpGet.httpHeaders`.
struct header {
  std::string name;
  std::string value;
  bool operator==(const header&) const = default;
};
BOOST_DESCRIBE_STRUCT(header, (), (name, value))

/// What a probe or a lifecycle hook does.
struct handler {
  mechanism kind = mechanism::exec;
  strings command;
  std::string host;        // empty: the pod's own address
  std::uint16_t port = 0;  // 0: a name that the container does not declare
  std::string path;        // for gRPC, the service
  std::vector<header> headers;
  int seconds = 0;  // how long to sleep
  bool operator==(const handler&) const = default;
};
BOOST_DESCRIBE_STRUCT(handler, (), (kind, command, host, port, path, headers, seconds))

/// A Probe, with Kubernetes' defaults. Its times are in seconds.
struct probe {
  handler action;
  int initial_delay = 0;
  int timeout = 1;
  int period = 10;
  int success_threshold = 1;
  int failure_threshold = 3;
  std::optional<int> grace_period;
  bool operator==(const probe&) const = default;
};
BOOST_DESCRIBE_STRUCT(probe, (),
                      (action, initial_delay, timeout, period, success_threshold, failure_threshold, grace_period))

enum class probe_kind : std::uint8_t { startup, readiness, liveness };
BOOST_DESCRIBE_ENUM(probe_kind, startup, readiness, liveness)

inline std::string_view name_of(probe_kind kind) {
  if (kind == probe_kind::startup) return "startup";
  return kind == probe_kind::readiness ? "readiness" : "liveness";
}

/// The probes of one container.
struct probe_set {
  std::optional<probe> startup;
  std::optional<probe> readiness;
  std::optional<probe> liveness;

  [[nodiscard]] bool empty() const { return !startup && !readiness && !liveness; }
  [[nodiscard]] const std::optional<probe>& of(probe_kind kind) const {
    if (kind == probe_kind::startup) return startup;
    return kind == probe_kind::readiness ? readiness : liveness;
  }
  bool operator==(const probe_set&) const = default;
};
BOOST_DESCRIBE_STRUCT(probe_set, (), (startup, readiness, liveness))

}  // namespace interlink::k8s
