#include "runner/shim/privileges.hpp"

#include <fcntl.h>
#include <grp.h>
#include <linux/audit.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "common/io/files.hpp"
#include "runner/shim/kernel_files.hpp"

namespace interlink::shim {
namespace {

#if defined(__aarch64__)
constexpr std::uint32_t own_calling_convention = AUDIT_ARCH_AARCH64;
#elif defined(__powerpc64__)
constexpr std::uint32_t own_calling_convention = AUDIT_ARCH_PPC64LE;
#else
constexpr std::uint32_t own_calling_convention = AUDIT_ARCH_X86_64;
#endif

/// A seccomp program that answers some calls itself, and lets the others through.
class call_filter {
 public:
  /// `foreign` is the verdict for calls in another convention, such as a 32-bit program's, whose numbers differ.
  explicit call_filter(std::uint32_t foreign) {
    constexpr std::uint32_t first_x32_call = 0x40000000;
    load(offsetof(seccomp_data, arch));
    steps_.push_back({BPF_JMP | BPF_JEQ | BPF_K, 1, 0, own_calling_convention});
    emit_return(foreign);
    load(offsetof(seccomp_data, nr));
    steps_.push_back({BPF_JMP | BPF_JGE | BPF_K, 0, 1, first_x32_call});
    emit_return(foreign);
  }

  /// An `error` of 0 is success.
  void intercept(std::initializer_list<std::uint32_t> calls, std::uint32_t error) {
    for (const auto call : calls) {
      steps_.push_back({BPF_JMP | BPF_JEQ | BPF_K, 0, 1, call});
      emit_return(SECCOMP_RET_ERRNO | error);
    }
  }

  /// The same, for a call whose first argument has any of `flags`.
  void intercept_flags(std::uint32_t call, std::uint32_t flags, std::uint32_t error) {
    steps_.push_back({BPF_JMP | BPF_JEQ | BPF_K, 0, 4, call});
    load(offsetof(seccomp_data, args));
    steps_.push_back({BPF_JMP | BPF_JSET | BPF_K, 0, 1, flags});
    emit_return(SECCOMP_RET_ERRNO | error);
    emit_return(SECCOMP_RET_ALLOW);
  }

  result<> install() {
    emit_return(SECCOMP_RET_ALLOW);
    const sock_fprog program{static_cast<unsigned short>(steps_.size()), steps_.data()};
    // Without the flag, older kernels slow a filtered process down to guard against speculation.
    for (const unsigned long flags : {SECCOMP_FILTER_FLAG_SPEC_ALLOW, 0UL}) {
      if (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program) == 0) return {};
    }
    return io::system_failure("install", "a seccomp filter");
  }

 private:
  void load(std::uint32_t offset) { steps_.push_back({BPF_LD | BPF_W | BPF_ABS, 0, 0, offset}); }
  void emit_return(std::uint32_t verdict) { steps_.push_back({BPF_RET | BPF_K, 0, 0, verdict}); }

  std::vector<sock_filter> steps_;
};

bool write_proc_self(std::string_view name, const std::string& text) {
  return write_setting(cat("/proc/self/", name), text);
}

/// Only a process that has stayed in the outer namespace may write a map of several ids. It waits for a byte.
[[noreturn]] void write_group_map(const io::file& process, const io::file& go_ahead, const std::string& map) {
  char byte = 0;
  if (read(go_ahead.get(), &byte, 1) != 1) _exit(1);
  const io::file target(openat(process.get(), "gid_map", O_WRONLY | O_CLOEXEC));
  _exit(target && target.write(map) ? 0 : 1);
}

/// A change of group would close /proc/self, and with it /proc/1/fd, to the container.
bool take_group(std::uint32_t group) { return setgid(group) == 0 && prctl(PR_SET_DUMPABLE, 1, 0, 0, 0) == 0; }

}  // namespace

result<> map_own_ids(std::uint32_t user, std::uint32_t group) {
  const auto users = cat(user, " ", geteuid(), " 1");
  const auto groups = cat(group, " ", getegid(), " 1");
  const bool taken = unshare(CLONE_NEWUSER) == 0 && write_proc_self("setgroups", "deny") &&
                     write_proc_self("uid_map", users) && write_proc_self("gid_map", groups);
  if (!taken) return io::system_failure("make", "a user namespace");
  return {};
}

result<> map_own_ids(std::uint32_t user, const group_mapping& mapping) {
  const auto process = io::open("/proc/self", O_PATH | O_DIRECTORY);
  auto go_ahead = io::make_pipe();
  if (!process || !go_ahead) return io::system_failure("prepare", "a user namespace");
  const int helper = fork();
  if (helper < 0) return io::system_failure("prepare", "a user namespace");
  if (helper == 0) {
    go_ahead->writer = io::file();
    write_group_map(*process, go_ahead->reader, mapping.map);
  }

  const auto& groups = mapping.supplementary_groups;
  const bool has_entered =
      setgroups(groups.size(), groups.data()) == 0 && take_group(mapping.group) && unshare(CLONE_NEWUSER) == 0;
  const auto failure = io::system_failure("make", "a user namespace");
  const bool has_user = has_entered && write_proc_self("setgroups", "deny") &&
                        write_proc_self("uid_map", cat(user, " 0 1")) && go_ahead->writer.write("!");
  go_ahead->writer = io::file();
  int status = 1;
  waitpid(helper, &status, 0);
  if (has_user && status == 0) return {};
  if (has_entered) return fail("the ids of its user namespace cannot be mapped", fault::unavailable);
  take_group(0);
  return fail(failure.error().message, fault::forbidden);
}

bool has_supplementary_groups() {
  std::vector<gid_t> groups(static_cast<std::size_t>(std::max(getgroups(0, nullptr), 0)));
  if (getgroups(static_cast<int>(groups.size()), groups.data()) < 0) return true;
  return std::ranges::any_of(groups, [](gid_t each) { return each != getegid(); });
}

result<> limit_capabilities(std::uint64_t mask) {
  // Only a privileged process can shrink its bounding set. Any other must be unable to gain from it.
  const bool can_gain = prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) != 1;
  for (unsigned long number = 0; number < 64; ++number) {
    const bool must_go = (mask >> number & 1) == 0 && prctl(PR_CAPBSET_READ, number) == 1;
    if (must_go && prctl(PR_CAPBSET_DROP, number) != 0 && can_gain) return io::system_failure("drop", "capabilities");
  }
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, 2> halves{};
  if (syscall(SYS_capget, &header, halves.data()) != 0) return io::system_failure("read", "capabilities");
  for (auto& half : halves) {
    half.permitted &= static_cast<std::uint32_t>(mask);
    half.effective = half.permitted;
    half.inheritable = 0;
    mask >>= 32;
  }
  if (syscall(SYS_capset, &header, halves.data()) != 0) return io::system_failure("drop", "capabilities");
  return {};
}

result<> forbid_escalation() {
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0) return io::system_failure("set", "no_new_privs");
  return {};
}

result<> emulate_root() {
  call_filter filter(SECCOMP_RET_ALLOW);
  filter.intercept({SYS_fchown, SYS_fchownat, SYS_setuid, SYS_setgid, SYS_setreuid, SYS_setregid, SYS_setresuid,
                    SYS_setresgid, SYS_setfsuid, SYS_setfsgid, SYS_setgroups},
                   0);
#ifdef SYS_chown
  filter.intercept({SYS_chown, SYS_lchown}, 0);
#endif
  return filter.install();
}

result<> apply_default_seccomp() {
  constexpr std::uint32_t namespaces =
      CLONE_NEWNS | CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP;
  call_filter filter(SECCOMP_RET_ERRNO | ENOSYS);
  filter.intercept({SYS_mount, SYS_umount2, SYS_pivot_root, SYS_fsopen, SYS_fsconfig, SYS_fsmount, SYS_fspick,
                    SYS_open_tree, SYS_move_mount, SYS_mount_setattr, SYS_open_by_handle_at, SYS_quotactl},
                   EPERM);
  filter.intercept({SYS_unshare, SYS_setns, SYS_add_key, SYS_request_key, SYS_keyctl, SYS_bpf, SYS_perf_event_open,
                    SYS_userfaultfd, SYS_kcmp, SYS_pidfd_getfd, SYS_syslog, SYS_fanotify_init},
                   EPERM);
  filter.intercept({SYS_init_module, SYS_finit_module, SYS_delete_module, SYS_kexec_load, SYS_reboot, SYS_swapon,
                    SYS_swapoff, SYS_acct, SYS_settimeofday, SYS_clock_settime, SYS_sethostname, SYS_setdomainname},
                   EPERM);
  // A filter cannot read clone3's flags. The C library falls back to clone.
  filter.intercept({SYS_clone3, SYS_io_uring_setup, SYS_io_uring_enter, SYS_io_uring_register}, ENOSYS);
  filter.intercept_flags(SYS_clone, namespaces, EPERM);
  return filter.install();
}

}  // namespace interlink::shim
