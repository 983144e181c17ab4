#pragma once

#include <map>
#include <string>
#include <vector>

#include "common/util/result.hpp"
#include "common/util/text.hpp"

/// This process and this machine.
namespace interlink::io {

using variables = std::map<std::string, std::string, std::less<>>;

variables environment();
/// Empty if unset.
std::string variable(const char* name);
/// NAME=VALUE for each variable.
strings assignments(const variables& all);
/// Pointers into `texts` with a null at the end, as exec takes them.
std::vector<char*> c_strings(const strings& texts);

/// The path of an executable: `name` itself if it has a slash, else from `search_path` or this process's PATH.
result<std::string> find_program(const std::string& name, std::string_view search_path = {});
std::string own_program();
std::string host_name();
/// The uid of an account in /etc/passwd. Not getpwnam: a static program cannot load NSS modules, such as LDAP's.
std::optional<std::uint32_t> uid_in_passwd_file(std::string_view account);
/// The addresses of this machine's interfaces, loopback first.
strings own_addresses();
/// Hexadecimal digits from the kernel's random source.
std::string random_hex(std::size_t digits);

/// Tells systemd, if it started this process, a state such as READY=1.
void notify_service_manager(std::string_view state);

/// Asks for short time slices for this thread, so that it runs soon after it wakes. Its share of the processor stays
/// the same, and its children do not inherit this. Linux before 6.12 ignores it.
void prefer_short_time_slices();
/// Lets other threads have the processor first.
void lower_thread_priority();

/// Default dispositions and an empty mask, for a program about to be executed. Safe after vfork.
void reset_signals();
/// Closes `first` and all higher descriptors, on kernels without close_range too. Safe after vfork.
void close_from(int first);

/// Every process below this one.
std::vector<int> descendants();
/// Kills and reaps them all. Orphans are found only if this process is a subreaper or an init.
void kill_descendants();

}  // namespace interlink::io
