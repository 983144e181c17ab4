#include "runner/apptainer/conversion.hpp"

#include <unistd.h>

#include <algorithm>

#include "common/io/files.hpp"
#include "common/io/system.hpp"
#include "common/util/stored.hpp"
#include "runner/apptainer/runtime.hpp"
#include "runner/image/config.hpp"
#include "runner/image/pull.hpp"

namespace interlink::runner {
namespace {

constexpr duration conversion_limit = 2h;

void ignore_output(std::string_view /*progress*/) {}

task<io::finished_command> run_converter(const conversion* work, io::command command, std::string input,
                                         std::function<void(std::string_view)> on_output = ignore_output) {
  const strings wrapper{io::own_program(), "within-disk-limit", work->directory, cat(work->disk_limit)};
  command.arguments.insert(command.arguments.begin(), wrapper.begin(), wrapper.end());
  io::run_options options{.limit = conversion_limit, .input = std::move(input), .output_limit = SIZE_MAX};
  options.on_output = std::move(on_output);
  return io::run_command(std::move(command), std::move(options));
}

result<> outcome_of(const io::finished_command& done) {
  if (done.succeeded()) return {};
  if (done.code == 128 + SIGKILL && !done.timed_out) return fail("the unpacking was killed, perhaps for its memory");
  return fail(done.error_message());
}

/// Root would try to give the files their owners, which no other job could then remove.
io::command without_root(io::command command, const job& self) {
  if (geteuid() != self.account.user) {
    const strings wrapper{io::own_program(), "as-user", cat(self.account.user), cat(self.account.group)};
    command.arguments.insert(command.arguments.begin(), wrapper.begin(), wrapper.end());
  }
  return command;
}

/// The runtime's downloads go into the draft, and leave with it.
task<result<>> build(conversion work, strings arguments) {
  const auto downloads = work.directory + "/downloads";
  if (const auto made = io::make_directories(downloads); !made) co_return made;
  auto command = runtime_command(*work.self, work.runtime, std::move(arguments));
  const auto prefix = variable_prefix(work.runtime);
  command.environment.push_back(cat(prefix, "CACHEDIR=", downloads));
  // Temporary files must count against the limit too, unless the site has a place for them.
  const auto own_temporary = cat(prefix, "TMPDIR=", work.self->work_path("tmpdir"));
  std::ranges::replace(command.environment, own_temporary, cat(prefix, "TMPDIR=", downloads));
  const auto name = k8s::image_name::parse(work.source.substr(work.source.find("//") + 2));
  if (!work.login.empty() && name) {
    const auto path = downloads + "/auth.json";
    const auto registry = name->registry == "docker.io" ? "https://index.docker.io/v1/" : name->registry;
    const json::value logins{{"auths", {{registry, {{"auth", work.login}}}}}};
    if (const auto written = io::write_file(path, to_text(logins)); !written) co_return written;
    command.environment.push_back(cat(prefix, "AUTH_FILE=", path));
  }
  const auto built = co_await run_converter(&work, without_root(std::move(command), *work.self), "");
  co_return outcome_of(built);
}

task<> drop_downloads(std::string directory) {
  co_await io::offload([&] { (void)io::remove_tree(directory + "/downloads"); });
}

/// An unpacked rootfs does not record the image's configuration, but that is among the blobs that it was made from.
std::string downloaded_config(const std::string& directory) {
  const auto blobs = directory + "/downloads/cache/blob/blobs/sha256/";
  for (const auto& name : io::list_directory(blobs)) {
    auto text = io::read_file(blobs + name, 4 << 20).value_or("");
    const bool is_config = text.contains("\"rootfs\"") && image::read_config(text);
    if (is_config) return text;
  }
  return {};
}

bool has_registry_rules(const std::string& path) {
  const auto is_rule = [](const std::string& line) { return trim(line).starts_with("[[registry"); };
  return std::ranges::any_of(split(io::read_file(path).value_or(""), "\n"), is_rule);
}

}  // namespace

task<result<>> pull_image(conversion work) {
  const io::command command{.arguments = {io::own_program(), "pull"}};
  const image::pull_request request{.name = work.source,
                                    .login = work.login,
                                    .directory = work.directory,
                                    .timeout_seconds = static_cast<int>(plan::pull_timeout_of(work.self->plan).count()),
                                    .is_volume = work.is_volume};
  const std::function<void(std::string_view)> on_output = [&work](std::string_view lines) {
    if (lines.ends_with('\n')) lines.remove_suffix(1);
    work.on_wait(lines.substr(lines.rfind('\n') + 1));
  };
  const auto pulled = co_await run_converter(&work, command, stored::encode(request), on_output);
  if (pulled.code == image::pull_timed_out_code) co_return fail(pulled.error_message(), fault::timed_out);
  co_return outcome_of(pulled);
}

task<result<>> unpack_with_runtime(conversion work) {
  const strings arguments{"build", "--sandbox", "--fix-perms", work.directory + image::root_name, work.source};
  auto done = co_await build(work, arguments);
  if (const auto settings = downloaded_config(work.directory); done && !settings.empty())
    done = io::write_file(work.directory + image::config_name, settings);
  co_await drop_downloads(work.directory);
  co_return done;
}

task<result<>> download_sif(conversion work) {
  const strings arguments{"pull", work.directory + sif_name, work.source};
  const auto done = co_await build(work, arguments);
  co_await drop_downloads(work.directory);
  co_return done;
}

task<result<>> unpack_sif(conversion work, std::optional<std::uint64_t> squashfs_offset) {
  const auto root = work.directory + image::root_name;
  const auto beside_runtime = io::parent_of(work.runtime);
  const auto places = cat(io::variable("PATH"), ":", beside_runtime, ":", beside_runtime, "/../libexec/apptainer/bin");
  const auto program = io::find_program("unsquashfs", places);
  if (squashfs_offset && program) {
    // Left to itself, as the runtime leaves it, unsquashfs takes half a gigabyte for its queues.
    const io::command command{.arguments = {*program, "-no-progress", "-no-xattrs", "-o", cat(*squashfs_offset), "-da",
                                            "16", "-fr", "16", "-p", "1", "-d", root, work.source}};
    const auto unpacked = co_await run_converter(&work, without_root(command, *work.self), "");
    const bool only_devices_are_missing = unpacked.code == 2 && unpacked.errors.contains("not superuser");
    if (unpacked.succeeded() || only_devices_are_missing) co_return result<>();
    co_await io::offload([&] { (void)io::remove_tree(root); });
  }
  co_return co_await unpack_with_runtime(std::move(work));
}

bool runtime_must_pull(bool has_login) {
  const auto is_set = [](std::string_view name) {
    return !io::variable(cat("APPTAINER_", name).c_str()).empty() ||
           !io::variable(cat("SINGULARITY_", name).c_str()).empty();
  };
  const auto home = io::variable("HOME");
  strings rule_files{"/etc/containers/registries.conf", home + "/.config/containers/registries.conf"};
  for (const auto& name : io::list_directory("/etc/containers/registries.conf.d"))
    rule_files.push_back("/etc/containers/registries.conf.d/" + name);
  if (is_set("NOHTTPS") || is_set("DOCKER_HOST") || std::ranges::any_of(rule_files, has_registry_rules)) return true;

  const strings login_files{home + "/.apptainer/docker-config.json", home + "/.singularity/docker-config.json",
                            home + "/.docker/config.json"};
  const bool machine_has_logins =
      is_set("AUTH_FILE") || is_set("DOCKER_USERNAME") || std::ranges::any_of(login_files, io::exists);
  return machine_has_logins && !has_login;
}

}  // namespace interlink::runner
