#include "runner/apptainer/conversion.hpp"

#include <unistd.h>

#include <algorithm>

#include "common/util/stored.hpp"
#include "runner/image/config.hpp"
#include "runner/image/pull.hpp"
#include "common/io/files.hpp"
#include "common/io/system.hpp"
#include "runner/apptainer/runtime.hpp"

namespace interlink::runner {
namespace {

constexpr duration conversion_limit = 2h;

task<os::finished_command> run_converter(const conversion* work, os::command call, std::string input) {
  const strings wrapper{os::own_program(), "within-disk-limit", work->folder, cat(work->disk_limit)};
  call.arguments.insert(call.arguments.begin(), wrapper.begin(), wrapper.end());
  os::run_options options{.limit = conversion_limit, .input = std::move(input), .output_limit = SIZE_MAX};
  options.on_output = [](std::string_view /*progress*/) {};
  return os::run_command(std::move(call), std::move(options));
}

result<> outcome_of(const os::finished_command& done) {
  if (done.succeeded()) return {};
  if (done.code == 128 + SIGKILL && !done.timed_out) return fail("the unpacking was killed, perhaps for its memory");
  return fail(done.complaint());
}

/// Root would try to give the files their owners, which no other job could then remove.
os::command without_root(os::command call, const job& self) {
  if (geteuid() != self.account.user) {
    const strings wrapper{os::own_program(), "as-user", cat(self.account.user), cat(self.account.group)};
    call.arguments.insert(call.arguments.begin(), wrapper.begin(), wrapper.end());
  }
  return call;
}

/// The runtime's downloads go into the draft, and leave with it.
task<result<>> build(conversion work, strings arguments) {
  const auto downloads = work.folder + "/downloads";
  if (const auto made = os::make_folders(downloads); !made) co_return made;
  auto call = runtime_command(*work.self, work.runtime, std::move(arguments));
  const auto prefix = variable_prefix(work.runtime);
  call.environment.push_back(cat(prefix, "CACHEDIR=", downloads));
  // Temporary files must count against the limit too, unless the site has a place for them.
  const auto own_temporary = cat(prefix, "TMPDIR=", work.self->work("tmpdir"));
  std::ranges::replace(call.environment, own_temporary, cat(prefix, "TMPDIR=", downloads));
  const auto name = kube::image_name::parse(work.source.substr(work.source.find("//") + 2));
  if (!work.login.empty() && name) {
    const auto path = downloads + "/auth.json";
    const auto registry = name->registry == "docker.io" ? "https://index.docker.io/v1/" : name->registry;
    const json::value logins{{"auths", {{registry, {{"auth", work.login}}}}}};
    if (const auto written = os::write_file(path, to_text(logins)); !written) co_return written;
    call.environment.push_back(cat(prefix, "AUTH_FILE=", path));
  }
  const auto built = co_await run_converter(&work, without_root(std::move(call), *work.self), "");
  co_return outcome_of(built);
}

task<> drop_downloads(std::string folder) {
  co_await os::offload([&] { (void)os::remove_tree(folder + "/downloads"); });
}

/// A sandbox does not record the image's configuration, but that is among the blobs that it was made from.
std::string downloaded_config(const std::string& folder) {
  const auto blobs = folder + "/downloads/cache/blob/blobs/sha256/";
  for (const auto& name : os::list_folder(blobs)) {
    auto text = os::read_file(blobs + name, 4 << 20).value_or("");
    const bool is_config = text.contains("\"rootfs\"") && image::read_config(text);
    if (is_config) return text;
  }
  return {};
}

bool has_registry_rules(const std::string& path) {
  const auto is_rule = [](const std::string& line) { return trim(line).starts_with("[[registry"); };
  return std::ranges::any_of(split(os::read_file(path).value_or(""), "\n"), is_rule);
}

}  // namespace

task<result<>> pull_image(conversion work) {
  const os::command call{.arguments = {os::own_program(), "pull"}};
  const image::pull_order order{.name = work.source, .login = work.login, .folder = work.folder};
  const auto pulled = co_await run_converter(&work, call, stored::encode(order));
  co_return outcome_of(pulled);
}

task<result<>> unpack_with_runtime(conversion work) {
  const strings arguments{"build", "--sandbox", "--fix-perms", work.folder + image::root_name, work.source};
  auto done = co_await build(work, arguments);
  if (const auto settings = downloaded_config(work.folder); done && !settings.empty())
    done = os::write_file(work.folder + image::config_name, settings);
  co_await drop_downloads(work.folder);
  co_return done;
}

task<result<>> download_sif(conversion work) {
  const strings arguments{"pull", work.folder + sif_name, work.source};
  const auto done = co_await build(work, arguments);
  co_await drop_downloads(work.folder);
  co_return done;
}

task<result<>> unpack_sif(conversion work, std::optional<std::uint64_t> squashfs_offset) {
  const auto root = work.folder + image::root_name;
  const auto beside_runtime = os::parent_of(work.runtime);
  const auto places = cat(os::variable("PATH"), ":", beside_runtime, ":", beside_runtime, "/../libexec/apptainer/bin");
  const auto program = os::find_program("unsquashfs", places);
  if (squashfs_offset && program) {
    // Left to itself, as the runtime leaves it, unsquashfs takes half a gigabyte for its queues.
    const os::command call{.arguments = {*program, "-no-progress", "-no-xattrs", "-o", cat(*squashfs_offset), "-da",
                                         "16", "-fr", "16", "-p", "1", "-d", root, work.source}};
    const auto unpacked = co_await run_converter(&work, without_root(call, *work.self), "");
    const bool only_devices_are_missing = unpacked.code == 2 && unpacked.errors.contains("not superuser");
    if (unpacked.succeeded() || only_devices_are_missing) co_return result<>();
    co_await os::offload([&] { (void)os::remove_tree(root); });
  }
  co_return co_await unpack_with_runtime(std::move(work));
}

bool runtime_must_pull(bool has_login) {
  const auto is_set = [](std::string_view name) {
    return !os::variable(cat("APPTAINER_", name).c_str()).empty() ||
           !os::variable(cat("SINGULARITY_", name).c_str()).empty();
  };
  const auto home = os::variable("HOME");
  strings rule_files{"/etc/containers/registries.conf", home + "/.config/containers/registries.conf"};
  for (const auto& name : os::list_folder("/etc/containers/registries.conf.d"))
    rule_files.push_back("/etc/containers/registries.conf.d/" + name);
  if (is_set("NOHTTPS") || is_set("DOCKER_HOST") || std::ranges::any_of(rule_files, has_registry_rules)) return true;

  const strings login_files{home + "/.apptainer/docker-config.json", home + "/.singularity/docker-config.json",
                            home + "/.docker/config.json"};
  const bool machine_has_logins =
      is_set("AUTH_FILE") || is_set("DOCKER_USERNAME") || std::ranges::any_of(login_files, os::exists);
  return machine_has_logins && !has_login;
}

}  // namespace interlink::runner
