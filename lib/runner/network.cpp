#include "runner/network.hpp"

#include <fcntl.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "os/files.hpp"

namespace interlink::runner {

result<> enter_private_network() {
  const auto user = geteuid();
  const auto group = getegid();
  const auto tell_kernel = [](std::string_view name, const std::string& text) {
    const auto file = os::open(cat("/proc/self/", name), O_WRONLY);
    return file && file->write(text);
  };
  if (unshare(CLONE_NEWUSER | CLONE_NEWNET) != 0 || !tell_kernel("setgroups", "deny") ||
      !tell_kernel("uid_map", cat(user, " ", user, " 1")) || !tell_kernel("gid_map", cat(group, " ", group, " 1"))) {
    return os::system_failure("make", "the user and network namespaces of a private network");
  }
  const os::file any_socket(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  ifreq loopback{};
  std::string_view("lo").copy(loopback.ifr_name, IFNAMSIZ);
  loopback.ifr_flags = IFF_UP | IFF_RUNNING;
  if (ioctl(any_socket.get(), SIOCSIFFLAGS, &loopback) != 0)
    return os::system_failure("bring up", "the pod's loopback");
  return {};
}

}  // namespace interlink::runner
