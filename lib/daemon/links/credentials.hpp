#pragma once

#include "daemon/jobs/state/record.hpp"
#include "daemon/tls/certificates.hpp"

/// The daemon's end of the links, over which exec, attach, port-forward and stats reach a running pod.
namespace interlink::links {

/// link.json of the data directory. Running jobs know the daemon by it, so it is never replaced.
struct credentials {
  int version = 1;
  std::string certificate;
  std::string key;
  std::string secret;  // from which each pod's own is derived
};
BOOST_DESCRIBE_STRUCT(credentials, (), (version, certificate, key, secret))

/// `fault::not_found` if the directory has none yet.
result<credentials> read_credentials(const std::string& data_directory);
result<credentials> read_or_make_credentials(const std::string& data_directory);

/// A later pod with the same UID gets another.
std::string secret_of(const credentials& own, const jobs::pod_spec& pod);

/// What a plan says of the daemon. `own_address` stands in for an address such as 0.0.0.0.
result<plan::link_target> describe_target(const config::link_settings& link, const credentials& own,
                                          const std::string& own_address);

}  // namespace interlink::links
