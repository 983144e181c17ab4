#include "common/k8s/security_context.hpp"

#include <linux/capability.h>

#include <algorithm>
#include <array>

#include "common/util/text.hpp"

namespace interlink::k8s {
namespace {

struct capability {
  std::string_view name;
  int number;
};

constexpr std::array<capability, 14> usual{{{"audit_write", CAP_AUDIT_WRITE},
                                            {"chown", CAP_CHOWN},
                                            {"dac_override", CAP_DAC_OVERRIDE},
                                            {"fowner", CAP_FOWNER},
                                            {"fsetid", CAP_FSETID},
                                            {"kill", CAP_KILL},
                                            {"mknod", CAP_MKNOD},
                                            {"net_bind_service", CAP_NET_BIND_SERVICE},
                                            {"net_raw", CAP_NET_RAW},
                                            {"setfcap", CAP_SETFCAP},
                                            {"setgid", CAP_SETGID},
                                            {"setpcap", CAP_SETPCAP},
                                            {"setuid", CAP_SETUID},
                                            {"sys_chroot", CAP_SYS_CHROOT}}};

}  // namespace

std::uint64_t usual_capabilities() {
  std::uint64_t all = 0;
  for (const auto& each : usual) all |= std::uint64_t{1} << each.number;
  return all;
}

std::uint64_t capability_bit(std::string_view name) {
  auto word = lowercase(name);
  if (word.starts_with("cap_")) word.erase(0, 4);
  const auto found = std::ranges::find(usual, word, &capability::name);
  return found != usual.end() ? std::uint64_t{1} << found->number : 0;
}

}  // namespace interlink::k8s
