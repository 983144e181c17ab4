#pragma once

#include "common/util/json.hpp"

/// What a registry says, read without IO.
namespace interlink::image {

/// This machine's processor, as GOARCH names it.
std::string_view own_architecture();

/// What a machine can run.
struct platform {
  std::string architecture;
  strings variants;  // the best first; an empty one stands for an image that names none
};

platform own_platform();

/// Either `layers` and `config`, or for an index the manifest that suits the machine best. All are digests.
struct manifest {
  std::string platform_manifest;
  std::string config;
  strings layers;
};

result<manifest> read_manifest(std::string_view text, const platform& machine);

/// One of the ways to log in that a WWW-Authenticate header offers.
struct challenge {
  std::string scheme;  // in lower case, like the parameters' names
  string_map parameters;
};

std::vector<challenge> read_challenges(std::string_view header);
/// The codes and messages in the body of an error response, or else the start of the body.
std::string registry_error_message(std::string_view body);

}  // namespace interlink::image
