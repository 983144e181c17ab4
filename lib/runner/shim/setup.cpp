#include "runner/shim/setup.hpp"

#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <sched.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/io/files.hpp"
#include "common/io/system.hpp"
#include "runner/shim/account.hpp"
#include "runner/shim/masks.hpp"
#include "runner/shim/privileges.hpp"
#include "runner/shim/root.hpp"

namespace interlink::shim {
namespace {

/// Empty unless it is a plain file: the image could have put a pipe there.
std::string read_account_file(const std::string& path) {
  const auto file = io::open(path, O_RDONLY | O_NONBLOCK);
  return file ? file->read_at(0, std::min<std::uint64_t>(file->size(), 16 << 20)) : "";
}

account_files read_accounts() { return {read_account_file("/etc/passwd"), read_account_file("/etc/group")}; }

/// By a rename, which also works on a file that belongs to another user of the machine.
void replace_quietly(const std::string& path, const std::string& text) {
  const auto draft = path + ".interlink";
  if (io::write_file(draft, text, 0644) && rename(draft.c_str(), path.c_str()) != 0) unlink(draft.c_str());
}

std::uint64_t capabilities_of_root(const k8s::security_context& security) {
  auto mask = k8s::usual_capabilities() & ~security.dropped;
  // The shim must be able to stop a process that has become another user.
  if ((mask >> CAP_SETUID & 1) != 0) mask |= std::uint64_t{1} << CAP_KILL;
  return mask;
}

std::unexpected<error> cannot_enforce(std::string_view setting, std::string_view why) {
  return fail(cat(setting, " cannot be kept on this machine: ", why), fault::unavailable);
}

}  // namespace

result<> setup::make_root() {
  if (start_->contained) umask(022);
  if (!start_->resolv_conf.empty()) return bind_for_this_process(start_->resolv_conf, "/etc/resolv.conf");
  if (start_->lower_layer.empty()) return {};
  const auto owners = start_->subordinate_ids ? io::read_file(owners_path, 256 << 20).value_or("") : "";
  return enter_own_layer(start_->lower_layer, [&] {
    // Any other user has the job's id, and so has all of the image's files already.
    if (!choose_user() || !is_real_root()) return;
    const auto restored = restore_owners(owners, start_->max_copied_bytes);
    copied_bytes_ = restored.copied_bytes;
    if (restored.files_left_out == 0) return;
    notices_.push_back(cat(restored.files_left_out, " of the image's files belong to root in place of their owners, ",
                           "since a start copies at most ", start_->max_copied_bytes >> 20,
                           "Mi for that; raise the container's ephemeral-storage limit"));
  });
}

result<> setup::choose_user() {
  auto chosen = choose_account(*start_, read_accounts());
  if (!chosen) return fail(chosen.error().message, fault::forbidden);
  user_ = std::move(*chosen);
  if (runs_as_job(*start_)) user_.home = access("/root", W_OK) == 0 ? "/root" : "/tmp";
  if (user_.home.empty()) user_.home = "/";
  return {};
}

void setup::add_job_account() {
  const auto before = read_accounts();
  const auto after = with_entries_for(user_, user_.home, before);
  if (after.users != before.users) replace_quietly("/etc/passwd", after.users);
  if (after.groups != before.groups) replace_quietly("/etc/group", after.groups);
}

result<> setup::enter_working_directory() const {
  const auto& directory = start_->working_dir;
  if (directory.empty() || (io::make_directories(directory, 0755) && chdir(directory.c_str()) == 0)) return {};
  return io::system_failure("enter the working directory", directory);
}

void setup::set_hostname() {
  const auto& name = start_->hostname;
  if (name.empty() || name == io::host_name()) return;
  if (unshare(CLONE_NEWUTS) != 0 || sethostname(name.data(), name.size()) != 0)
    notices_.emplace_back("the host name is the machine's, which allows the pod no UTS namespace");
}

result<> setup::protect_root() const {
  // Without a layer of ours the runtime has been told to give none, but the site's options may have added one.
  if (!start_->security.read_only_root || is_read_only("/")) return {};
  const auto done = make_root_read_only(start_->termination_path);
  if (!done) return cannot_enforce("readOnlyRootFilesystem", done.error().message);
  return {};
}

result<> setup::prepare() {
  for (const auto& each : start_->mounts) {
    if (auto verified = verify_mount(each); !verified) return verified;
    if (each.unmet_recursion == k8s::recursive_read_only::if_possible)
      notices_.push_back(cat("recursiveReadOnly is not possible for ", quote(each.path), " on this machine"));
  }
  if (start_->contained) {
    if (auto chosen = choose_user(); !chosen) return chosen;
    if (runs_as_job(*start_)) add_job_account();
    set_hostname();
  }
  if (auto entered = enter_working_directory(); !entered) return entered;
  const auto& message_file = start_->termination_path;
  if (!message_file.empty() && io::make_directories(io::parent_of(message_file), 0755)) {
    const auto made = io::open(message_file, O_WRONLY | O_CREAT | O_TRUNC | O_NONBLOCK, 0666);
    if (made && start_->contained) fchmod(made->get(), 0666);
  }
  if (!start_->contained) return {};

  if (user_.user == 0 && !is_real_root() && io::is_directory("/etc/apt/apt.conf.d")) {
    // apt checks that it has really become its own user.
    (void)io::write_file("/etc/apt/apt.conf.d/99interlink-root", "APT::Sandbox::User \"root\";\n", 0644);
  }
  if (user_.user != 0 && start_->subordinate_ids) {
    for (const auto& directory : start_->empty_dirs) take_over_files(directory, user_, start_->volume_group);
  }
  mask_kernel_files(*start_, cgroup_files_);
  if (start_->has_cgroup && can_write_cgroups())
    notices_.push_back(cat("a container can change its own limits, since ", cgroup_root, " is writable in it"));
  return protect_root();
}

void setup::take_roots_groups() {
  const auto pods_map = io::read_file("/proc/self/gid_map").value_or("");
  const auto report = [this](std::uint32_t group) {
    notices_.push_back(cat("root does not have the group ", group, ", for want of subordinate ids"));
  };
  std::vector<gid_t> groups;
  for (const auto each : user_.supplementary_groups) {
    if (is_mapped(each, pods_map)) {
      groups.push_back(each);
    } else {
      report(each);
    }
  }
  if (setgroups(groups.size(), groups.data()) != 0 || setgid(user_.group) != 0) report(user_.group);
}

result<> setup::map_user_with_groups() {
  const auto pods_map = io::read_file("/proc/self/gid_map").value_or("");
  return map_groups(*start_, user_, pods_map, has_supplementary_groups())
      .and_then([this](const group_mapping& mapping) { return map_own_ids(user_.user, mapping); });
}

result<> setup::switch_user() {
  if (is_real_root()) {
    take_roots_groups();
    return {};
  }
  // An emulated root has a notice of its own, and images list root in many groups.
  const bool is_owed_groups = user_.user != 0 || !start_->security.groups.empty();
  if (is_owed_groups && needs_group_mapping(*start_, user_)) {
    auto mapped = map_user_with_groups();
    if (mapped || mapped.error().kind == fault::unavailable) return mapped;
    notices_.push_back(
        cat("user ", user_.user, " does not have its fsGroup or supplementary groups, since ", mapped.error().message));
  }
  const bool is_that_user = geteuid() == user_.user && getegid() == user_.group;
  if (is_that_user || map_own_ids(user_.user, user_.group)) return {};
  notices_.push_back(cat("a container runs as user ", geteuid(), " and group ", getegid(), " in place of ", user_.user,
                         " and ", user_.group, ", since the machine allows no user namespace for it"));
  return {};
}

result<> setup::drop_privilege(const std::function<result<>()>& make_process_namespace) {
  if (!start_->contained) {
    // The pod's other containers, or its private network, have put the job into a user namespace.
    if (geteuid() != start_->job.user) return map_own_ids(start_->job.user, start_->job.group);
    return {};
  }
  if (const auto switched = switch_user(); !switched)
    return cannot_enforce(cat("the user ", user_.user), switched.error().message);
  const bool is_unwanted_root = geteuid() == 0 && user_.user != 0;
  if (is_unwanted_root) return cannot_enforce(cat("the user ", user_.user), "the container would run as root");
  if (auto made = start_->process_one ? make_process_namespace() : result<>(); !made) return made;
  return restrict_process();
}

result<> setup::restrict_process() {
  const auto& security = start_->security;
  const bool is_root = geteuid() == 0;
  if (!is_real_root() || security.no_escalation) {
    const auto forbidden = forbid_escalation();
    if (!forbidden) return cannot_enforce("the ban on privilege escalation", forbidden.error().message);
  }
  if (is_root && !is_real_root()) {
    const auto* const how = emulate_root() ? "chown and su succeed, and change nothing" : "chown and su fail";
    notices_.push_back(cat("root is emulated, since the machine gives the job no subordinate ids: ", how));
  }
  if (security.default_seccomp) {
    const auto filtered = apply_default_seccomp();
    if (!filtered) return cannot_enforce("seccompProfile", filtered.error().message);
  }
  const auto dropped = limit_capabilities(is_root ? capabilities_of_root(security) : 0);
  if (!dropped) return cannot_enforce("the limit on capabilities", dropped.error().message);
  return {};
}

}  // namespace interlink::shim
