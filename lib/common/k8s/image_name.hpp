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

/// USER:PASSWORD in base64, by REGISTRY or REGISTRY/PATH.
using registry_logins = string_map;

/// A key of Docker's config.json, which may be a URL, as a key of `registry_logins`.
std::string login_scope(std::string_view key);
/// The login with the narrowest scope that covers the image; empty if there is none.
std::string login_for(const image_name& name, const registry_logins& logins);

}  // namespace interlink::k8s
