#include "runner/image/pull.hpp"

#include <sys/stat.h>

#include <cstdio>

#include "runner/image/blob_reader.hpp"
#include "runner/image/config.hpp"
#include "runner/image/digest.hpp"
#include "runner/image/layers.hpp"
#include "runner/image/manifest.hpp"
#include "runner/image/registry.hpp"

namespace interlink::image {
namespace {

result<manifest> find_manifest(registry& source, std::string digest) {
  constexpr int max_index_depth = 4;
  for (int depth = 0; depth < max_index_depth; ++depth) {
    const auto text = io::run(source.manifest(digest));
    if (!text) return std::unexpected(text.error());
    auto found = read_manifest(*text, own_platform());
    if (!found || found->platform_manifest.empty()) return found;
    digest = found->platform_manifest;
  }
  return fail("the image's indexes lead to no manifest");
}

void print_wait(std::string_view why) {
  (void)std::puts(one_line(why).c_str());
  (void)std::fflush(stdout);
}

result<> add_layer(registry& source, const std::string& digest, retry_schedule& retries, layer_stack& layers) {
  blob_reader blob(source, digest, retries, print_wait);
  hasher sum;
  const layer_source next = [&] {
    auto chunk = io::run(blob.read());
    if (chunk) sum.add(*chunk);
    return chunk;
  };
  if (auto added = layers.add(next); !added) return added;
  // An archive may end before its padding does.
  for (auto rest = next(); !rest || !rest->empty(); rest = next()) {
    if (!rest) return std::unexpected(rest.error());
  }
  if ("sha256:" + sum.finish() != digest) return fail(cat("what came for ", digest, " has another digest"));
  return {};
}

/// What Apptainer expects of an image: mount points, and the scripts through which it sets variables.
result<> fit_for_apptainer(const std::string& root) {
  const auto settings = root + "/.singularity.d";
  auto done = io::remove_tree(settings);
  for (const std::string_view name :
       {"/.singularity.d/env", "/.singularity.d/libs", "/dev", "/etc", "/proc", "/sys", "/tmp", "/var/tmp"}) {
    const auto path = root + io::resolve_inside(root, name).value_or("");
    if (!done || io::exists(path)) continue;
    done = io::make_directories(path, 0755);
    if (name.ends_with("/tmp")) chmod(path.c_str(), 01777);
  }
  if (done) done = io::write_file(cat(root, variables_script), "", 0755);
  // Apptainer sets the variables of --env and APPTAINERENV_* after the script of this name, and only if there is one.
  if (done) done = io::write_file(settings + "/env/99-base.sh", "", 0755);
  return done;
}

}  // namespace

result<> pull(const pull_request& request) {
  const auto name = k8s::image_name::parse(request.name);
  if (!name) return fail(quote(request.name) + " is not an image name");
  registry source(*name, request.login);
  const auto found_manifest = find_manifest(source, name->digest);
  if (!found_manifest) return std::unexpected(found_manifest.error());
  const auto settings = io::run(source.small_blob(found_manifest->config));
  if (!settings) return std::unexpected(settings.error());
  if (const auto readable = read_config(*settings); !readable && !request.is_volume)
    return fail("the image's configuration is damaged: " + readable.error().message);

  umask(022);
  const auto root = request.directory + root_name;
  layer_stack layers(root);
  retry_schedule retries(std::chrono::seconds(request.timeout_seconds));
  auto done = io::make_directories(root, 0755);
  for (const auto& digest : found_manifest->layers) {
    if (done) done = add_layer(source, digest, retries, layers);
  }
  if (done && !request.is_volume) done = fit_for_apptainer(root);
  if (done) done = io::write_file(request.directory + owners_name, layers.owners());
  if (const auto& files = layers.files_with_capabilities(); done && !files.empty())
    done = io::write_file(request.directory + capabilities_name, join(strings(files.begin(), files.end()), ", "));
  if (done) done = io::write_file(request.directory + config_name, *settings);
  return done;
}

}  // namespace interlink::image
