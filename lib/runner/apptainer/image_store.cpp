#include "runner/apptainer/image_store.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>

#include "common/io/system.hpp"
#include "runner/apptainer/runtime.hpp"
#include "runner/image/digest.hpp"
#include "runner/image/disk_limit.hpp"
#include "runner/image/manifest.hpp"
#include "runner/image/pull.hpp"
#include "runner/image/registry.hpp"

namespace interlink::runner {
namespace {

constexpr std::string_view docker_scheme = "docker://";
/// The file in an entry of the cache that has `local_image::id`.
constexpr const char* image_id_name = "/id";

/// Whoever has another login, or none, has other keys, and so gets nothing from the cache that this login opened.
std::string key_of(std::string_view source, std::string_view login) {
  return image::sha256(cat(image::own_architecture(), " ", login, " ", source));
}

/// A file that changes gets another key.
std::optional<std::string> key_of_file(const std::string& source, const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return std::nullopt;
  return key_of(cat(source, " ", status.st_size, " ", status.st_mtim.tv_sec, " ", status.st_mtim.tv_nsec), "");
}

std::unexpected<error> missing_here() {
  return fail(cat("there is no such file or directory on ", io::host_name()), fault::malformed);
}

local_image rootfs_image(const std::string& directory, const std::optional<image::config>& known) {
  local_image found{.path = directory, .settings = known.value_or(image::config{})};
  const auto script = directory + io::resolve_inside(directory, image::variables_script).value_or("");
  const auto file = io::open(script, O_RDONLY | O_NONBLOCK);
  if (!file) return found;
  const auto recovered = known ? known->env : image::read_variables_script(file->read_at(0, 1 << 20));
  found.has_variables_script = recovered.has_value();
  found.settings.env = recovered.value_or(strings{});
  return found;
}

local_image cached_image(const std::string& entry) {
  std::optional<image::config> known;
  if (auto settings = io::read_file(entry + image::config_name, 4 << 20).and_then(image::read_config))
    known = std::move(*settings);
  auto found = rootfs_image(entry + image::root_name, known);
  if (io::exists(entry + image::owners_name)) found.owners_file = entry + image::owners_name;
  found.lost_capabilities = io::read_file(entry + image::capabilities_name).value_or("");
  found.id = io::read_file(entry + image_id_name).value_or("");
  return found;
}

}  // namespace

// Machines that share a cache may get different variants of one index, and a volume lacks what the runtime needs.
std::string image_store::image_request::key_for(std::string_view name) const {
  return key_of(cat(image::own_platform().variants.front(), is_volume ? " volume " : " ", name), login);
}

strings image_store::logins_of(const plan::image_source& spec) const {
  return plan::find_logins(renewed_logins_, spec.owner).value_or(spec.logins);
}

result<> image_store::open_cache() {
  if (cache_) return {};
  const auto& shared = job_->plan.image_cache;
  if (auto made = shared.empty() ? result<>() : image::make_shared_directory(shared); !made) return made;
  auto opened = image::cache::open(shared.empty() ? job_->work_path("images") : cat(shared, "/", job_->account.user));
  if (!opened) return std::unexpected(opened.error());
  cache_ = std::move(*opened);
  this_job_ = io::random_hex(16);
  return {};
}

task<result<>> image_store::hold(std::string key) {
  if (held_.contains(key)) co_return result<>();
  auto held = co_await cache_->hold(key);
  if (!held) co_return std::unexpected(held.error());
  held_.emplace(key, std::move(*held));
  co_return result<>();
}

task<std::int64_t> image_store::disk_limit() const {
  const auto directory = cache_->path_of("");
  // Other jobs on the machine need the rest.
  const auto max_share_of_disk = image::free_disk(directory) / 10 * 9;
  const auto& plan = job_->plan;
  if (!plan.image_cache.empty()) {
    if (plan.image_cache_bytes == 0) co_return max_share_of_disk;
    co_return std::min(std::max(plan.image_cache_bytes, job_->slot_disk_bytes), max_share_of_disk);
  }
  if (job_->slot_disk_bytes == 0) co_return max_share_of_disk;
  std::int64_t used = 0;
  co_await io::offload([&] { used = image::measure_tree(directory).bytes; });
  co_return std::clamp<std::int64_t>(job_->slot_disk_bytes - used, 0, max_share_of_disk);
}

task<result<>> image_store::ensure_entry(image_request request, std::string key, std::string source,
                                         converter convert) {
  const auto held = co_await hold(key);
  if (!held || io::exists(cache_->path_of(key))) co_return held;
  const auto activity = cat(source.starts_with('/') ? "unpacking" : "fetching", " the image ", request.spec->image);
  request.on_progress(activity);
  const auto on_wait = [&](std::string_view why) {
    request.on_progress(why.empty() ? activity : cat(activity, "; trying again after: ", one_line(why)));
  };
  const auto turn = co_await unpacking_.acquire();
  const auto limit = co_await disk_limit();
  const std::function<task<result<>>(std::string)> fill = [&](std::string directory) {
    return convert(
        {job_, request.runtime, source, request.login, std::move(directory), limit, on_wait, request.is_volume});
  };
  const auto began = steady_now();
  const auto made = co_await cache_->make_once(key, fill);
  constexpr std::size_t max_timed_pulls = 64;
  if (made && pull_milliseconds_.size() < max_timed_pulls) pull_milliseconds_.push_back((steady_now() - began) / 1ms);

  const auto& plan = job_->plan;
  if (!plan.image_cache.empty() && plan.image_cache_bytes > 0)
    co_await io::offload([&] { cache_->evict(plan.image_cache_bytes); });
  co_return made;
}

task<result<local_image>> image_store::from_sif(image_request request, std::string path, std::string name) {
  const auto file = io::open(path, O_RDONLY | O_NONBLOCK);
  if (!file) co_return fail(file.error().message, fault::malformed);
  const auto contents =
      image::read_sif([&](std::uint64_t offset, std::size_t count) { return file->read_at(offset, count); });
  // The runtime would run any other file as a definition.
  if (!contents) co_return fail("the file is neither a SIF nor a SquashFS image", fault::malformed);

  const auto key = key_of_file(name, path).value_or("");
  const auto opened = open_cache();
  const bool is_unpacked = opened && io::exists(cache_->path_of(key));
  // Mounting takes FUSE or a setuid runtime.
  if (!is_unpacked && !mountable_.contains(name)) {
    const auto trial = co_await try_runtime(job_, request.runtime, path);
    mountable_[name] = trial.has_value();
  }
  if (!is_unpacked && mountable_[name]) {
    co_return local_image{.path = path,
                          .settings = contents->settings.value_or(image::config{}),
                          .has_variables_script = contents->settings.has_value()};
  }
  if (!opened) co_return std::unexpected(opened.error());
  const converter unpack = [&contents](conversion work) {
    return unpack_sif(std::move(work), contents->squashfs_offset);
  };
  const auto unpacked = co_await ensure_entry(request, key, path, unpack);
  if (!unpacked) co_return std::unexpected(unpacked.error());
  co_return rootfs_image(cache_->path_of(key) + image::root_name, contents->settings);
}

result<std::string> image_store::pin(const image_request& request, const std::string& path) {
  const bool is_named_by_config = request.spec->roots.empty();
  if (is_named_by_config || !request.may_mount) return path;
  auto pinned = open_resolved(path, if_missing::fail).and_then([this](const io::file& held) {
    return pinned_mount::make(held, job_->directory);
  });
  if (!pinned) return std::unexpected(pinned.error());
  pins_.erase(request.spec->owner);
  return pins_.emplace(request.spec->owner, std::move(*pinned)).first->second.path();
}

task<result<local_image>> image_store::from_this_machine(image_request request) {
  const auto& source = request.spec->image;
  const bool is_path = source.starts_with('/');
  // An archive's path may be followed by the name of an image in it.
  auto named = *plan::local_source(source);
  const std::string path(is_path ? named : take_until(named, ':'));
  const auto real = confined(io::absolute(path), request.spec->roots);
  if (!real && real.error().kind == fault::forbidden) co_return fail(real.error().message, fault::malformed);
  if (!real || !io::exists(*real)) co_return missing_here();
  const auto pinned = pin(request, *real);
  if (!pinned) co_return std::unexpected(pinned.error());
  const bool is_directory = io::is_directory(*pinned);
  if (is_path && is_directory) co_return rootfs_image(*pinned, std::nullopt);
  if (is_path) co_return co_await from_sif(request, *pinned, *real);

  auto pinned_source = source;
  pinned_source.replace(source.find(':') + 1, path.size(), *pinned);
  const auto key = key_of_file(source, is_directory ? *pinned + "/index.json" : *pinned);
  if (!key) co_return missing_here();
  auto done = open_cache();
  if (done) done = co_await ensure_entry(request, *key, pinned_source, unpack_with_runtime);
  if (!done) co_return std::unexpected(done.error());
  co_return cached_image(cache_->path_of(*key));
}

task<result<std::string>> image_store::pull(image_request request) {
  const auto& spec = *request.spec;
  const bool is_docker = spec.image.starts_with(docker_scheme);
  auto name = is_docker ? k8s::image_name::parse(spec.image.substr(docker_scheme.size())) : std::nullopt;
  if (is_docker && !name) co_return fail("that is not a valid image name", fault::malformed);

  const auto name_key = request.key_for(spec.image);
  std::string key = name_key;
  result<> done;
  if (is_docker && !runtime_must_pull(!request.login.empty())) {
    image::registry source(*name, request.login);
    const auto digest = co_await source.resolve();
    if (!digest && digest.error().kind == fault::rejected) co_return digest;
    if (!digest) co_return fail(digest.error().message, fault::unavailable);
    name->digest = *digest;
    key = request.key_for(name->text());
    done = co_await ensure_entry(request, key, name->text(), pull_image);
  } else {
    // The runtime cannot be asked whether a name has moved, so each job that must know fetches it anew.
    const bool may_have_moved = spec.pull == k8s::pull_policy::always && !spec.image.contains("@sha256:");
    if (may_have_moved) key = key_of(name_key + this_job_, "");
    const bool is_oci = is_docker || spec.image.starts_with("docker-daemon:");
    const auto source = is_docker ? cat(docker_scheme, name->text()) : spec.image;
    const converter convert = is_oci ? unpack_with_runtime : download_sif;
    done = co_await ensure_entry(request, key, source, convert);
  }
  if (!done && done.error().kind == fault::timed_out) co_return std::unexpected(done.error());
  if (!done) co_return fail(done.error().message, fault::rejected);
  const auto id_file = cache_->path_of(key) + image_id_name;
  // Without the file the status lacks its imageID, which is no reason to fail the pull.
  if (is_docker && !name->digest.empty() && !io::exists(id_file)) (void)io::write_file(id_file, name->text());
  cache_->remember(name_key, key);
  co_return key;
}

task<std::string> image_store::find_in_cache(image_request request) {
  auto key = cache_->look_up(request.key_for(request.spec->image));
  if (key.empty()) co_return key;
  const auto held = co_await hold(key);
  if (!held || !io::exists(cache_->path_of(key))) key.clear();
  co_return key;
}

task<result<std::string>> image_store::from_remote(image_request request) {
  const auto& spec = *request.spec;
  if (const auto opened = open_cache(); !opened) co_return std::unexpected(opened.error());
  auto logins = logins_of(spec);
  if (logins.empty()) logins.emplace_back();
  for (const auto& login : logins) {
    if (spec.pull == k8s::pull_policy::always) break;
    request.login = login;
    const auto known = co_await find_in_cache(request);
    if (!known.empty()) co_return known;
  }
  if (spec.pull == k8s::pull_policy::never)
    co_return fail("it is not in this machine's cache, and imagePullPolicy is Never", fault::not_found);

  strings errors;
  for (const auto& login : logins) {
    request.login = login;
    const auto key = co_await pull(request);
    if (key || key.error().kind != fault::rejected) co_return key;
    if (!std::ranges::contains(errors, key.error().message)) errors.push_back(key.error().message);
  }
  co_return fail(join(errors, "; with another login: "), fault::unavailable);
}

task<result<std::string>> image_store::get_volume(plan::image_source spec, std::string runtime, progress on_progress) {
  const image_request request{
      .spec = &spec, .runtime = std::move(runtime), .on_progress = std::move(on_progress), .is_volume = true};
  const auto key = co_await from_remote(request);
  if (!key)
    co_return fail(cat("cannot use the image ", spec.image, " as a volume: ", key.error().message), key.error().kind);
  co_return cache_->path_of(*key) + image::root_name;
}

task<result<local_image>> image_store::get(plan::image_source spec, std::string runtime, bool may_mount,
                                           progress on_progress) {
  const image_request request{&spec, std::move(runtime), std::move(on_progress), "", may_mount};
  const bool is_local = plan::local_source(spec.image) && !spec.image.starts_with("docker-daemon:");
  result<local_image> found;
  if (is_local) {
    found = co_await from_this_machine(request);
    if (!found) found = fail(found.error().message, fault::malformed);
  } else if (const auto key = co_await from_remote(request); !key) {
    found = std::unexpected(key.error());
  } else if (const auto sif = cache_->path_of(*key) + sif_name; io::exists(sif)) {
    found = co_await from_sif(request, sif, sif);
  } else {
    found = cached_image(cache_->path_of(*key));
  }
  if (!found) found.error().message = cat("cannot use the image ", spec.image, ": ", found.error().message);
  co_return found;
}

}  // namespace interlink::runner
