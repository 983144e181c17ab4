#include "common/io/peer_user.hpp"

#include <ifaddrs.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <array>
#include <cstring>
#include <format>
#include <memory>

namespace interlink::io {
namespace {

constexpr std::size_t max_socket_table_bytes = 256 << 20;

/// Asks sock_diag for the TCP socket that is connected from `from` to `to`. The kernel answers within the call.
std::optional<inet_diag_msg> find_tcp_socket(const socket_address& from, const socket_address& to) {
  static file kernel;
  static std::uint32_t sequence = 0;
  if (!kernel) kernel = file(socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_SOCK_DIAG));

  struct {
    nlmsghdr header;
    inet_diag_req_v2 body;
  } query{};
  query.header = {.nlmsg_len = sizeof query,
                  .nlmsg_type = SOCK_DIAG_BY_FAMILY,
                  .nlmsg_flags = NLM_F_REQUEST,
                  .nlmsg_seq = ++sequence};
  query.body.sdiag_family = static_cast<std::uint8_t>(from.family);
  query.body.sdiag_protocol = IPPROTO_TCP;
  query.body.idiag_states = UINT32_MAX;
  auto& wanted = query.body.id;
  wanted = {.idiag_sport = htons(from.port),
            .idiag_dport = htons(to.port),
            .idiag_if = from.interface,
            .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}};
  std::memcpy(std::data(wanted.idiag_src), from.bytes.data(), from.bytes.size());
  std::memcpy(std::data(wanted.idiag_dst), to.bytes.data(), to.bytes.size());
  if (send(kernel.get(), &query, sizeof query, 0) < 0) return std::nullopt;

  struct {
    nlmsghdr header;
    inet_diag_msg body;
  } answer{};
  while (answer.header.nlmsg_seq != sequence) {
    if (recv(kernel.get(), &answer, sizeof answer, 0) < 0) return std::nullopt;
  }
  if (answer.header.nlmsg_type != SOCK_DIAG_BY_FAMILY) return std::nullopt;
  // If there is no such connection, the kernel offers whatever listens on that port.
  if (answer.body.id.idiag_dport != wanted.idiag_dport) return std::nullopt;
  return answer.body;
}

std::optional<std::uint32_t> owner_of_peer(const socket_address& peer, const socket_address& own) {
  if (const auto found = find_tcp_socket(peer, own)) {
    // A socket that its process has closed has no inode, and is shown as root's.
    if (found->idiag_inode == 0) return std::nullopt;
    return found->idiag_uid;
  }
  // Our own end exists, so it shows whether this kernel answers such questions at all.
  static bool has_sock_diag = false;
  if (!has_sock_diag) has_sock_diag = find_tcp_socket(own, peer).has_value();
  if (has_sock_diag) return std::nullopt;
  return owner_in_socket_tables(peer, own);
}

/// An address as /proc/net/tcp prints it: words of 32 bits in the machine's byte order, and the port.
std::string table_notation(std::string_view bytes, std::uint16_t port) {
  std::string text;
  for (std::uint32_t word = 0; !bytes.empty(); bytes.remove_prefix(sizeof word)) {
    std::memcpy(&word, bytes.data(), sizeof word);
    text += std::format("{:08X}", word);
  }
  return text + std::format(":{:04X}", port);
}

/// `prefix` goes before each address's bytes.
std::optional<std::uint32_t> owner_in_table(const std::string& path, const std::string& prefix,
                                            const socket_address& from, const socket_address& to) {
  // Counted from the local address.
  constexpr std::size_t uid_column = 6;
  constexpr std::size_t inode_column = 8;
  const auto table = read_file(path, max_socket_table_bytes).value_or("");
  const auto start = table.find(
      cat(" ", table_notation(prefix + from.bytes, from.port), " ", table_notation(prefix + to.bytes, to.port), " "));
  if (start == std::string::npos) return std::nullopt;
  auto rest = std::string_view(table).substr(start);
  const auto columns = split(take_until(rest, '\n'), " ");
  if (columns.size() <= inode_column || columns[inode_column] == "0") return std::nullopt;
  return to_number<std::uint32_t>(columns[uid_column]);
}

bool has_address(const sockaddr* raw, const socket_address& wanted) {
  if (raw == nullptr || raw->sa_family != wanted.family) return false;
  const void* bytes = &reinterpret_cast<const sockaddr_in*>(raw)->sin_addr;
  if (wanted.family == AF_INET6) bytes = &reinterpret_cast<const sockaddr_in6*>(raw)->sin6_addr;
  return std::memcmp(bytes, wanted.bytes.data(), wanted.bytes.size()) == 0;
}

/// True also if the interfaces cannot be listed.
bool may_be_own_address(const socket_address& address) {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) return true;
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, freeifaddrs);
  for (const auto* each = first; each != nullptr; each = each->ifa_next) {
    if (has_address(each->ifa_addr, address)) return true;
  }
  return false;
}

/// In a user namespace, all the users that it does not map are shown as one, the overflow uid.
result<std::optional<std::uint32_t>> unless_unmapped(std::uint32_t uid) {
  static const bool maps_all_users = read_file("/proc/self/uid_map").value_or("").contains("4294967295");
  static const auto overflow_uid =
      to_number<std::uint32_t>(trim(read_file("/proc/sys/kernel/overflowuid").value_or(""))).value_or(65534);
  if (uid == overflow_uid && !maps_all_users) return fail("it has no uid in the daemon's user namespace");
  return uid;
}

}  // namespace

std::optional<std::uint32_t> owner_in_socket_tables(const socket_address& from, const socket_address& to) {
  if (from.family == AF_INET6) return owner_in_table("/proc/self/net/tcp6", "", from, to);
  if (const auto owner = owner_in_table("/proc/self/net/tcp", "", from, to)) return owner;
  const auto ipv4_mapped = std::string(10, '\0') + "\xff\xff";
  return owner_in_table("/proc/self/net/tcp6", ipv4_mapped, from, to);
}

result<std::optional<std::uint32_t>> peer_user(int socket) {
  const auto own = local_address(socket);
  const auto peer = peer_address(socket);
  if (!own || !peer) return fail("it has left");
  if (own->is_unix()) {
    ucred credentials{};
    socklen_t size = sizeof credentials;
    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &credentials, &size) != 0) return fail("it has left");
    return unless_unmapped(credentials.uid);
  }

  const auto owner = owner_of_peer(*peer, *own);
  // After a reset, the peer's port may have gone to another user's socket.
  if (!peer_address(socket)) return fail("it has left");
  if (owner) return unless_unmapped(*owner);
  if (own->is_loopback() || peer->is_loopback() || may_be_own_address(*peer))
    return fail(cat("no process holds a socket that is connected from ", peer->text(), " to ", own->text()));
  return std::nullopt;
}

}  // namespace interlink::io
