#include "container/setup.hpp"

#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <sched.h>
#include <sys/stat.h>
#include <unistd.h>

#include "container/account.hpp"
#include "container/privileges.hpp"
#include "container/root.hpp"
#include "os/files.hpp"
#include "os/system.hpp"

namespace interlink::container {
namespace {

/// Empty unless it is a plain file: the image could have put a pipe there.
std::string read_account_file(const std::string& path) {
  const auto file = os::open(path, O_RDONLY | O_NONBLOCK);
  return file ? file->read_at(0, std::min<std::uint64_t>(file->size(), 16 << 20)) : "";
}

account_files read_accounts() { return {read_account_file("/etc/passwd"), read_account_file("/etc/group")}; }

/// By a rename, which also works on a file that belongs to another user of the machine.
void replace_quietly(const std::string& path, const std::string& text) {
  const auto draft = path + ".interlink";
  if (os::write_file(draft, text, 0644) && rename(draft.c_str(), path.c_str()) != 0) unlink(draft.c_str());
}

std::uint64_t capabilities_of_root(const kube::security_context& security) {
  auto mask = kube::usual_capabilities() & ~security.dropped;
  // The shim must be able to stop a process that has become another user.
  if ((mask >> CAP_SETUID & 1) != 0) mask |= std::uint64_t{1} << CAP_KILL;
  return mask;
}

}  // namespace

result<> setup::make_root() {
  if (start_->contained) umask(022);
  if (start_->lower_layer.empty()) return {};
  const auto owners = start_->subordinate_ids ? os::read_file(owners_path, 256 << 20).value_or("") : "";
  return enter_own_layer(start_->lower_layer, [&] {
    // Any other user has the job's id, and so has all of the image's files already.
    if (choose_user() && is_real_root()) restore_owners(owners);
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

result<> setup::enter_working_folder() const {
  const auto& folder = start_->working_dir;
  if (folder.empty() || (os::make_folders(folder, 0755) && chdir(folder.c_str()) == 0)) return {};
  return os::system_failure("enter the working folder", folder);
}

void setup::name_host() {
  const auto& name = start_->hostname;
  if (name.empty() || name == os::host_name()) return;
  if (unshare(CLONE_NEWUTS) != 0 || sethostname(name.data(), name.size()) != 0)
    notices_.emplace_back("the host name is the machine's, which allows the pod no UTS namespace");
}

result<> setup::furnish() {
  if (start_->contained) {
    if (auto chosen = choose_user(); !chosen) return chosen;
    if (runs_as_job(*start_)) add_job_account();
    name_host();
  }
  if (auto entered = enter_working_folder(); !entered) return entered;
  const auto& message_file = start_->termination_path;
  if (!message_file.empty() && os::make_folders(os::parent_of(message_file), 0755)) {
    const auto made = os::open(message_file, O_WRONLY | O_CREAT | O_TRUNC | O_NONBLOCK, 0666);
    if (made && start_->contained) fchmod(made->get(), 0666);
  }
  if (!start_->contained) return {};

  if (user_.user == 0 && !is_real_root() && os::is_folder("/etc/apt/apt.conf.d")) {
    // apt checks that it has really become its own user.
    (void)os::write_file("/etc/apt/apt.conf.d/99interlink-root", "APT::Sandbox::User \"root\";\n", 0644);
  }
  if (user_.user != 0 && start_->subordinate_ids) {
    for (const auto& folder : start_->own_volumes) take_over_files(folder, user_);
  }
  // Without a layer of ours, the runtime has been told to give none.
  const bool protects_root = start_->security.read_only_root && !start_->lower_layer.empty();
  return protects_root ? make_root_read_only(message_file) : result<>();
}

void setup::take_user() {
  if (is_real_root()) {
    const std::vector<gid_t> groups(user_.more_groups.begin(), user_.more_groups.end());
    if (setgroups(groups.size(), groups.data()) != 0 || setgid(user_.group) != 0)
      notices_.push_back(cat("root does not have the group ", user_.group, ", for want of subordinate ids"));
    return;
  }
  if (!user_.more_groups.empty() && user_.user != 0)
    notices_.push_back(cat("the user ", one_line(user_.name, 32), " is not in its supplementary groups"));
  const bool is_that_user = geteuid() == user_.user && getegid() == user_.group;
  if (is_that_user || take_ids(user_.user, user_.group)) return;
  notices_.push_back(cat("a container runs as user ", geteuid(), " and group ", getegid(), " in place of ", user_.user,
                         " and ", user_.group, ", since the machine allows no user namespace for it"));
}

result<> setup::drop_privilege(const std::function<result<>()>& make_process_namespace) {
  if (!start_->contained) {
    // The pod's other containers, or its private network, have put the job into a user namespace.
    if (geteuid() != start_->job.user) return take_ids(start_->job.user, start_->job.group);
    return {};
  }
  take_user();
  const auto& security = start_->security;
  const bool is_root = geteuid() == 0;
  if (is_root && security.non_root) return fail("the container has runAsNonRoot, and would be root", fault::forbidden);
  if (auto made = start_->process_one ? make_process_namespace() : result<>(); !made) return made;

  if (!is_real_root() || security.no_escalation) forbid_escalation();
  if (is_root && !is_real_root()) {
    const auto* const how = emulate_root() ? "chown and su succeed, and change nothing" : "chown and su fail";
    notices_.push_back(cat("root is emulated, since the machine gives the job no subordinate ids: ", how));
  }
  if (security.default_seccomp && !apply_default_seccomp())
    notices_.emplace_back("seccompProfile is not applied, since the machine allows no seccomp filter");
  keep_capabilities(is_root && user_.user == 0 ? capabilities_of_root(security) : 0);
  return {};
}

}  // namespace interlink::container
