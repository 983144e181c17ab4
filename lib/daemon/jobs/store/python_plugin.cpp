#include "daemon/jobs/store/python_plugin.hpp"

#include "common/io/files.hpp"
#include "daemon/jobs/state/adoption.hpp"

namespace interlink::store {
namespace {

constexpr std::string_view jid_suffix = ".jid";
constexpr std::size_t uid_length = 36;

}  // namespace

std::vector<jobs::record> find_python_jobs(const std::string& root) {
  std::vector<jobs::record> found;
  for (const auto& entry : io::list_directory(root)) {
    const bool is_file = entry.ends_with(jid_suffix);
    const auto stem = entry.substr(0, entry.size() - (is_file ? jid_suffix.size() : 0));
    if (stem.size() < uid_length + 2 || stem[stem.size() - uid_length - 1] != '-') continue;
    jobs::pod_spec spec{.uid = stem.substr(stem.size() - uid_length),
                        .name = stem.substr(0, stem.size() - uid_length - 1),
                        .namespace_name = "unknown",
                        .adopted_from = is_file ? entry : cat(entry, "/", entry, jid_suffix)};
    const auto path = cat(root, "/", spec.adopted_from);
    const auto content = io::read_file(path, 256).value_or("");
    auto id = trim(content);
    const auto cluster = to_number<std::uint32_t>(take_until(id, '.'));
    if (!cluster || !k8s::is_safe_name(spec.uid) || !k8s::is_safe_name(spec.name)) continue;
    spec.created = io::modified_at(path);
    found.push_back(jobs::complete_adopted_record({.spec = std::move(spec), .progress = {.job = cat(*cluster, ".0")}}));
  }
  return found;
}

strings python_files(const std::string& root, std::string_view jid_file) {
  const bool has_directory = jid_file.contains('/');
  const auto name = take_until(jid_file, '/');
  if (!is_word(name, "-_.") || name.size() <= uid_length) return {};
  if (has_directory) return {cat(root, "/", name)};
  const auto stem = cat(root, "/", name.substr(0, name.size() - jid_suffix.size()));
  return {stem + ".jid", stem + ".sh", stem + ".jdl"};
}

}  // namespace interlink::store
