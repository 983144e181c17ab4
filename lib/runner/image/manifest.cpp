#include "runner/image/manifest.hpp"

#include <algorithm>

#include "common/k8s/image_name.hpp"

namespace interlink::image {
namespace {

constexpr std::size_t max_layers = 512;

std::string digest_in(const field& descriptor) {
  auto digest = descriptor["digest"].required_text();
  if (!k8s::is_digest(digest)) descriptor["digest"].refuse("is not a SHA-256 digest");
  return digest;
}

std::string choose_platform(const field& manifests, const platform& machine) {
  const auto listed = manifests.items();
  for (const auto& variant : machine.variants) {
    const auto suits = [&](const field& each) {
      const auto built_for = each["platform"];
      return built_for["os"].text() == "linux" && built_for["architecture"].text() == machine.architecture &&
             built_for["variant"].text() == variant;
    };
    if (const auto found = std::ranges::find_if(listed, suits); found != listed.end()) return digest_in(*found);
  }
  for (const auto& each : listed) {
    if (!each["platform"]) return digest_in(each);
  }
  throw validation_error(
      cat("the image is not built for linux/", machine.architecture, ", in a variant that this machine can run"));
}

/// Splits at the commas outside of quotation marks, and undoes the quoting.
strings list_elements(std::string_view header) {
  strings elements(1);
  bool is_quoted = false;
  bool is_escaped = false;
  for (const char each : header) {
    const bool is_literal = std::exchange(is_escaped, false);
    if (!is_literal && is_quoted && each == '\\') {
      is_escaped = true;
    } else if (!is_literal && each == '"') {
      is_quoted = !is_quoted;
    } else if (each == ',' && !is_quoted) {
      elements.emplace_back();
    } else {
      elements.back() += each;
    }
  }
  return elements;
}

strings own_variants() {
#if defined(__aarch64__)
  return {"v8", "v8.0", ""};
#elif defined(__powerpc64__)
  return {"power8", ""};
#else
  if (__builtin_cpu_supports("x86-64-v4")) return {"v4", "v3", "v2", "v1", ""};
  if (__builtin_cpu_supports("x86-64-v3")) return {"v3", "v2", "v1", ""};
  if (__builtin_cpu_supports("x86-64-v2")) return {"v2", "v1", ""};
  return {"v1", ""};
#endif
}

}  // namespace

std::string_view own_architecture() {
#if defined(__aarch64__)
  return "arm64";
#elif defined(__powerpc64__)
  return "ppc64le";
#else
  return "amd64";
#endif
}

platform own_platform() { return {std::string(own_architecture()), own_variants()}; }

result<manifest> read_manifest(std::string_view text, const platform& machine) {
  return parse_json(text).and_then([&](const json::value& document) {
    return try_parse([&] {
      const field top(document, "manifest");
      if (top["schemaVersion"].number(2) != 2) top["schemaVersion"].refuse("only version 2 is supported");
      if (top["manifests"]) return manifest{.platform_manifest = choose_platform(top["manifests"], machine)};
      manifest found{.config = digest_in(top["config"])};
      for (const auto& layer : top["layers"].items()) {
        const auto type = layer["mediaType"].text();
        if (!type.contains("tar")) layer["mediaType"].refuse(quote(type) + " is not a layer of a container image");
        found.layers.push_back(digest_in(layer));
      }
      if (found.layers.size() > max_layers) top["layers"].refuse(cat("there are more than ", max_layers));
      return found;
    });
  });
}

std::vector<challenge> read_challenges(std::string_view header) {
  std::vector<challenge> found;
  // An element is SCHEME, SCHEME NAME=VALUE, or a further NAME=VALUE of the scheme before it.
  for (const auto& element : list_elements(header)) {
    const bool has_value = element.contains('=');
    std::string_view value = element;
    const auto words = split(lowercase(take_until(value, '=')), " \t");
    if (words.empty()) continue;
    if (!has_value || words.size() > 1) found.push_back({.scheme = words.front()});
    if (has_value && !found.empty()) found.back().parameters[words.back()] = trim(value);
  }
  return found;
}

std::string registry_error_message(std::string_view body) {
  const auto messages = parse_json(body).and_then([](const json::value& document) {
    return try_parse([&] {
      strings all;
      for (const auto& each : field(document, "")["errors"].items())
        all.push_back(std::string(trim(cat(each["code"].text(), " ", each["message"].text()))));
      return join(all, "; ");
    });
  });
  return one_line(messages && !messages->empty() ? std::string_view(*messages) : body, 300);
}

}  // namespace interlink::image
