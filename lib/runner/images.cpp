#include "runner/images.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include "os/lock.hpp"
#include "os/system.hpp"
#include "runner/runtime.hpp"

namespace interlink::runner {
namespace {

constexpr duration build_limit = 2h;

image_config config_of(const std::string& sif) {
  const auto file = os::open(sif, O_RDONLY);
  if (!file) return {};
  return read_sif_config([&](std::uint64_t offset, std::size_t count) { return file->read_at(offset, count); });
}

bool is_image_file(const std::string& path) {
  const auto file = os::open(path, O_RDONLY | O_NONBLOCK);
  return file && (file->read_at(32, 9) == "SIF_MAGIC" || file->read_at(0, 4) == "hsqs");
}

/// Whether a SIF can be mounted here, which takes FUSE or a setuid runtime.
task<bool> can_mount(const job* self, std::string runtime, std::string sif) {
  const container_launch launch{.image = sif, .folder = self->work(""), .writable = layer::none};
  auto arguments = exec_arguments(launch, os::own_program());
  arguments.back() = "--help";
  os::run_options options{.limit = 60s};
  const auto trial = co_await os::run_command(runtime_command(*self, runtime, arguments), std::move(options));
  co_return trial.succeeded();
}

}  // namespace

/// The path, less its ending, of what is made from `source`. A local file that changes gets a new one.
result<std::string> image_store::shelf_for(const std::string& source) const {
  const auto& cache = job_->plan.image_cache;
  // Each user has a folder of their own, so that nobody runs what another has put there.
  const auto folder = cache.empty() ? job_->work("images") : cat(cache, "/", geteuid());
  if (const auto made = os::make_folders(folder); !made) return std::unexpected(made.error());
  struct stat status{};
  if (lstat(folder.c_str(), &status) != 0 || status.st_uid != geteuid())
    return fail(folder + " belongs to another user");

  auto identity = source;
  const auto path = source.substr(source.starts_with('/') ? 0 : source.find(':') + 1);
  if (stat(path.c_str(), &status) == 0)
    identity += cat(" ", status.st_size, " ", status.st_mtim.tv_sec, " ", status.st_mtim.tv_nsec);
  // The name spells the source out, so that no two images can be made to share it.
  auto name = replace_all(to_base64(identity), "/", "_");
  for (std::size_t at = 200; at < name.size(); at += 201) name.insert(at, "/");
  const auto shelf = cat(folder, "/", name);
  return os::make_folders(shelf).transform([&] { return shelf + "/image"; });
}

task<result<>> image_store::build_once(std::string runtime, std::string source, std::string target, bool sandbox) {
  const auto lock = co_await os::lock_file(target + ".lock", steady_now() + build_limit);
  if (!lock) co_return std::unexpected(lock.error());
  if (os::exists(target)) co_return result<>();

  const auto draft = target + ".new";
  (void)os::remove_tree(draft);
  strings arguments{"build", draft, source};
  if (sandbox) arguments.insert(arguments.begin() + 1, {"--sandbox", "--fix-perms"});
  os::run_options options{
      .limit = build_limit, .output_limit = SIZE_MAX, .on_output = [](std::string_view /*progress*/) {}};
  const auto built = co_await os::run_command(runtime_command(*job_, runtime, arguments), std::move(options));
  if (!built.succeeded()) co_return fail(built.complaint());
  if (rename(draft.c_str(), target.c_str()) != 0) co_return os::system_failure("rename", draft);
  co_return result<>();
}

task<result<image>> image_store::prepare(std::string source, std::string runtime,
                                         std::function<void(std::string)> progress) {
  const bool is_path = source.starts_with('/');
  if (is_path && os::is_folder(source)) co_return image{.path = source};
  if (is_path && !os::exists(source)) co_return fail(cat("there is no such file or folder on ", os::host_name()));
  // `build` would run any other file as a definition.
  if (is_path && !is_image_file(source)) co_return fail("the file is neither a SIF nor a SquashFS image");
  const auto shelf = shelf_for(source);
  if (!shelf) co_return std::unexpected(shelf.error());

  // By way of a SIF even where that must be unpacked, because a sandbox loses the image's working folder.
  const auto sif = is_path ? source : *shelf + ".sif";
  if (!is_path) {
    progress("fetching the image " + source);
    const auto fetched = co_await build_once(runtime, source, sif, false);
    if (!fetched) co_return std::unexpected(fetched.error());
  }
  const auto sandbox = *shelf + ".sandbox";
  if (!os::exists(sandbox)) {
    if (co_await can_mount(job_, runtime, sif)) co_return image{sif, config_of(sif)};
    progress("unpacking the image " + source);
    const auto unpacked = co_await build_once(runtime, sif, sandbox, true);
    if (!unpacked) co_return std::unexpected(unpacked.error());
  }
  co_return image{sandbox, config_of(sif)};
}

task<result<image>> image_store::get(std::string source, std::string runtime,
                                     std::function<void(std::string)> progress) {
  if (ready_.contains(source)) co_return ready_.at(source);
  auto prepared = co_await prepare(source, std::move(runtime), std::move(progress));
  if (!prepared) co_return fail(cat("cannot use the image ", source, ": ", prepared.error().message));
  ready_[source] = *prepared;
  co_return prepared;
}

}  // namespace interlink::runner
