#pragma once

#include <boost/describe/enum.hpp>
#include <optional>

#include "common/util/json.hpp"

/// How a pod names an image in a registry.
namespace interlink::k8s {

enum class pull_policy : std::uint8_t { if_not_present, always, never };
BOOST_DESCRIBE_ENUM(pull_policy, if_not_present, always, never)

/// [REGISTRY/]REPOSITORY[:TAG][@DIGEST], with Docker's defaults filled in. Every part is safe in a URL.
struct image_name {
  std::string registry;  // HOST or HOST:PORT
  std::string repository;
  std::string tag;
  std::string digest;

  /// Nothing if the text is no such name.
  static std::optional<image_name> parse(std::string_view text);
  /// The name in full. A digest overrules the tag, so that is left out, as Apptainer 1.5 demands.
  [[nodiscard]] std::string text() const;
  bool operator==(const image_name&) const = default;
};

/// Whether the text is `sha256:` and 64 hexadecimal digits in lower case.
bool is_digest(std::string_view text);

/// Each USER:PASSWORD in base64, by scope: HOST[:PORT][/PATH]. A `*` stands for any text within one label of the host,
/// and the path is a prefix of the repository. The order is the kubelet's, in which a narrower scope comes first.
using registry_logins = std::map<std::string, strings, std::greater<>>;

/// A key of Docker's config.json as a scope, the way Docker reads it: a URL stands for its whole registry, and a path
/// ends at a `/` of the repository.
std::string login_scope(std::string_view key);
/// The way a kubelet reads it: a URL's path counts too, and may end anywhere.
std::string kubelet_login_scope(std::string_view key);
/// Those whose scope covers the image, in the order to try them, and each once.
strings logins_for(const image_name& name, const registry_logins& logins);

}  // namespace interlink::k8s
