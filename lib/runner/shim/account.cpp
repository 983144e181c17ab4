#include "runner/shim/account.hpp"

#include <algorithm>
#include <set>

namespace interlink::shim {
namespace {

// The columns of /etc/passwd and /etc/group.
constexpr std::size_t name_column = 0;
constexpr std::size_t id_column = 2;
constexpr std::size_t group_column = 3;
constexpr std::size_t members_column = 3;
constexpr std::size_t home_column = 5;

std::string_view column(std::string_view line, std::size_t index) {
  for (; index > 0; --index) take_until(line, ':');
  return trim(take_until(line, ':'));
}

/// Empty if there is none.
std::string_view line_with(std::string_view file, std::size_t index, std::string_view value) {
  while (!file.empty()) {
    const auto line = take_until(file, '\n');
    if (column(line, index) == value && to_number<std::uint32_t>(column(line, id_column))) return line;
  }
  return {};
}

std::uint32_t id_in(std::string_view line, std::size_t index) {
  return to_number<std::uint32_t>(column(line, index)).value_or(0);
}

/// A number need not be listed. Its group is then root's, as under containerd.
result<account> look_up_user(std::string_view user, std::string_view users) {
  const auto number = to_number<std::uint32_t>(user);
  const auto line = number ? line_with(users, id_column, cat(*number)) : line_with(users, name_column, user);
  if (!line.empty()) {
    return account{.user = id_in(line, id_column),
                   .group = id_in(line, group_column),
                   .name = std::string(column(line, name_column)),
                   .home = std::string(column(line, home_column))};
  }
  if (number == 0U || user == "root") return account{.home = "/root"};
  if (number) return account{.user = *number, .home = "/"};
  return fail(cat("the image's USER ", quote(user), " is not in its /etc/passwd"));
}

result<std::uint32_t> look_up_group(std::string_view group, std::string_view groups) {
  if (const auto number = to_number<std::uint32_t>(group)) return *number;
  const auto line = line_with(groups, name_column, group);
  if (line.empty() && group != "root")
    return fail(cat("the image's group ", quote(group), " is not in its /etc/group"));
  return id_in(line, id_column);
}

std::vector<std::uint32_t> groups_listing(const std::string& name, std::string_view groups) {
  std::vector<std::uint32_t> found;
  while (!groups.empty() && !name.empty()) {
    const auto line = take_until(groups, '\n');
    if (std::ranges::contains(split(column(line, members_column), ","), name)) found.push_back(id_in(line, id_column));
  }
  return found;
}

result<account> named_account(const start_request& start, const account_files& files) {
  if (runs_as_job(start)) return start.job;
  if (start.security.user) return look_up_user(cat(*start.security.user), files.users);
  std::string_view group = start.image_user;
  const auto user = take_until(group, ':');
  auto found = look_up_user(user.empty() ? "0" : user, files.users);
  if (!found || group.empty()) return found;
  return look_up_group(group, files.groups).transform([&](std::uint32_t id) {
    found->group = id;
    return *found;
  });
}

void append_line(std::string& file, const std::string& line) {
  if (!file.empty() && !file.ends_with('\n')) file += '\n';
  file += line + "\n";
}

}  // namespace

bool runs_as_job(const start_request& start) { return !start.security.user && start.image_user.empty(); }

result<account> choose_account(const start_request& start, const account_files& files) {
  auto chosen = named_account(start, files);
  if (!chosen) return chosen;
  chosen->group = start.security.group.value_or(chosen->group);
  std::set<std::uint32_t> groups(start.security.groups.begin(), start.security.groups.end());
  if (!runs_as_job(start) && !start.security.strict_groups) {
    for (const auto listed : groups_listing(chosen->name, files.groups)) groups.insert(listed);
  }
  groups.erase(chosen->group);
  chosen->supplementary_groups.assign(groups.begin(), groups.end());
  if (start.security.non_root && chosen->user == 0)
    return fail("the container has runAsNonRoot, and its image would run as root");
  return chosen;
}

account_files with_entries_for(const account& job, std::string_view home, account_files files) {
  const bool name_is_free = is_word(job.name, "-_.") && line_with(files.users, name_column, job.name).empty() &&
                            line_with(files.groups, name_column, job.name).empty();
  const auto name = name_is_free ? job.name : cat("job", job.user);
  if (line_with(files.users, id_column, cat(job.user)).empty())
    append_line(files.users, cat(name, ":x:", job.user, ":", job.group, "::", home, ":/bin/sh"));
  if (line_with(files.groups, id_column, cat(job.group)).empty())
    append_line(files.groups, cat(name, ":x:", job.group, ":"));
  return files;
}

}  // namespace interlink::shim
