#include "common/io/system.hpp"

#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <sched.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>

#include "common/io/files.hpp"

namespace interlink::io {

variables environment() {
  variables all;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    std::string_view value = *entry;
    const auto name = take_until(value, '=');
    all.emplace(name, value);
  }
  return all;
}

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

strings assignments(const variables& all) {
  strings lines;
  for (const auto& [name, value] : all) lines.push_back(cat(name, "=", value));
  return lines;
}

std::vector<char*> c_strings(const strings& texts) {
  std::vector<char*> pointers;
  for (const auto& text : texts) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

result<std::string> find_program(const std::string& name, std::string_view search_path) {
  if (name.contains('/')) return name;
  auto directories = split(search_path.empty() ? variable("PATH") : std::string(search_path), ":");
  if (directories.empty()) directories = {"/usr/local/bin", "/usr/bin", "/bin"};
  for (const auto& directory : directories) {
    auto path = cat(directory, "/", name);
    if (access(path.c_str(), X_OK) == 0 && !is_directory(path)) return path;
  }
  return fail(cat(quote(name), " was not found on PATH"), fault::not_found);
}

std::string own_program() {
  // Found once: the link leads nowhere after this process has left its mount namespace.
  static const auto path = real_path("/proc/self/exe").value_or("/proc/self/exe");
  return path;
}

std::optional<std::uint32_t> uid_in_passwd_file(std::string_view account) {
  constexpr std::size_t max_passwd_bytes = 64 << 20;
  for (const auto& line : split(read_file("/etc/passwd", max_passwd_bytes).value_or(""), "\n")) {
    std::string_view fields = line;  // NAME:PASSWORD:UID:...
    if (take_until(fields, ':') != account) continue;
    take_until(fields, ':');
    return to_number<std::uint32_t>(take_until(fields, ':'));
  }
  return std::nullopt;
}

std::string host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

strings own_addresses() {
  strings addresses;
  ifaddrs* list = nullptr;
  if (getifaddrs(&list) != 0) return addresses;
  for (const ifaddrs* entry = list; entry != nullptr; entry = entry->ifa_next) {
    const sockaddr* address = entry->ifa_addr;
    if (address == nullptr || (address->sa_family != AF_INET && address->sa_family != AF_INET6)) continue;
    std::array<char, NI_MAXHOST> text{};
    const socklen_t size = address->sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
    if (getnameinfo(address, size, text.data(), text.size(), nullptr, 0, NI_NUMERICHOST) != 0) continue;
    if (std::string_view(text.data()).contains('%')) continue;  // link-local
    addresses.emplace((entry->ifa_flags & IFF_LOOPBACK) != 0 ? addresses.begin() : addresses.end(), text.data());
  }
  freeifaddrs(list);
  return addresses;
}

std::string random_hex(std::size_t digits) {
  std::string text(digits, '\0');
  if (getentropy(text.data(), text.size()) != 0) std::abort();
  for (char& c : text) c = "0123456789abcdef"[c & 15];
  return text;
}

void notify_service_manager(std::string_view state) {
  const auto path = variable("NOTIFY_SOCKET");
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.empty() || path.size() > sizeof address.sun_path) return;
  path.copy(address.sun_path, path.size());
  if (path.starts_with('@')) address.sun_path[0] = '\0';
  const file sender(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  sendto(sender.get(), state.data(), state.size(), MSG_DONTWAIT, reinterpret_cast<const sockaddr*>(&address),
         static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + path.size()));
}

void prefer_short_time_slices() {
  // The kernel's sched_attr, which glibc declares only from 2.41 on.
  struct {
    std::uint32_t size, policy;
    std::uint64_t flags;
    std::int32_t nice;
    std::uint32_t priority;
    std::uint64_t slice, deadline, period;
  } attributes{};
  if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) != 0 || attributes.policy != SCHED_OTHER) return;
  attributes.flags = 1;  // SCHED_FLAG_RESET_ON_FORK
  attributes.slice = 100'000;
  syscall(SYS_sched_setattr, 0, &attributes, 0);
}

void lower_thread_priority() {
  const sched_param none{};
  sched_setscheduler(0, SCHED_BATCH, &none);
  setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + 10);
}

void reset_signals() {
  for (int number = 1; number < SIGRTMIN; ++number) (void)std::signal(number, SIG_DFL);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
}

void close_from(int first) {
  if (close_range(static_cast<unsigned>(first), ~0U, 0) == 0) return;
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  const auto end = static_cast<int>(std::min<rlim_t>(limit.rlim_cur, 65536));
  for (int descriptor = first; descriptor < end; ++descriptor) close(descriptor);
}

std::vector<int> descendants() {
  std::multimap<int, int> children;
  for (const auto& name : list_directory("/proc")) {
    const auto pid = to_number<int>(name);
    const auto status = pid ? read_file(cat("/proc/", name, "/stat")).value_or("") : "";
    // The fields after the program's name, which may hold anything, are its state and its parent.
    const auto fields = split(std::string_view(status).substr(status.rfind(')') + 1, 24), " ");
    if (pid && fields.size() >= 2) children.emplace(to_number<int>(fields[1]).value_or(0), *pid);
  }
  std::vector<int> found{getpid()};
  for (std::size_t next = 0; next < found.size(); ++next) {
    while (auto entry = children.extract(found[next])) found.push_back(entry.mapped());
  }
  found.erase(found.begin());
  return found;
}

void kill_descendants() {
  // Repeated, because a process may fork between the listing and its death.
  for (int round = 0; round < 500; ++round) {
    int reaped = 1;
    while (reaped > 0) reaped = waitpid(-1, nullptr, WNOHANG);
    if (reaped < 0) return;
    for (const int pid : descendants()) kill(pid, SIGKILL);
    usleep(round < 10 ? 1'000 : 10'000);
  }
}

}  // namespace interlink::io
