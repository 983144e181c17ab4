#include "runner/volumes/live_volume.hpp"

#include <unistd.h>

#include <filesystem>
#include <set>

#include "common/io/files.hpp"
#include "common/util/stored.hpp"
#include "runner/image/digest.hpp"

namespace interlink::runner {
namespace {

constexpr std::string_view data_link = "..data";

/// Empty if it is no link.
std::string target_of(const std::string& path) {
  std::error_code no_link;
  return std::filesystem::read_symlink(path, no_link).string();
}

result<std::set<std::string>> top_level_names(const std::vector<plan::file>& files) {
  std::set<std::string> names;
  for (const auto& each : files) {
    const bool is_allowed = !each.path.empty() && k8s::contained_path(each.path) == each.path;
    if (!is_allowed || each.path.starts_with("..")) return fail(quote(each.path) + " cannot be a file of a volume");
    names.insert(each.path.substr(0, each.path.find('/')));
  }
  return names;
}

/// What is no link is the mount point of another volume.
result<> link_names(const std::string& directory, const std::set<std::string>& names) {
  for (const auto& name : io::list_directory(directory)) {
    const auto path = cat(directory, "/", name);
    if (!names.contains(name) && target_of(path).starts_with(data_link)) unlink(path.c_str());
  }
  for (const auto& name : names) {
    const auto path = cat(directory, "/", name);
    if (symlink(cat(data_link, "/", name).c_str(), path.c_str()) != 0 && errno != EEXIST)
      return io::system_failure("link", path);
  }
  return {};
}

result<> point_data_at(const std::string& directory, const std::string& generation) {
  const auto link = cat(directory, "/", data_link);
  const auto draft = link + "_tmp";
  unlink(draft.c_str());
  if (symlink(generation.c_str(), draft.c_str()) != 0 || rename(draft.c_str(), link.c_str()) != 0)
    return io::system_failure("link", link);
  return {};
}

}  // namespace

result<> write_files(const std::string& directory, const std::vector<plan::file>& files) {
  auto done = io::make_directories(directory, 0755);
  for (const auto& file : files) {
    const auto path = directory + "/" + file.path;
    if (done) done = io::make_directories(io::parent_of(path), 0755);
    if (done) done = io::write_file(path, from_base64(file.content).value_or(""), file.mode);
  }
  return done;
}

result<> swap_files(const std::string& directory, const std::vector<plan::file>& files) {
  const auto names = top_level_names(files);
  if (!names) return std::unexpected(names.error());
  const auto digest = image::sha256(stored::encode(files));
  const auto generation = ".." + digest.substr(digest.size() - 24);
  const auto former = target_of(cat(directory, "/", data_link));
  if (generation == former) return {};

  const auto fresh = cat(directory, "/", generation);
  auto done = write_files(fresh, files).and_then([&] { return point_data_at(directory, generation); });
  if (!done) {
    (void)io::remove_tree(fresh);
    return done;
  }
  done = link_names(directory, *names);
  if (former.starts_with("..") && !former.contains('/') && former != "..")
    (void)io::remove_tree(directory + "/" + former);
  return done;
}

result<> copy_sub_path(const std::string& directory, const std::string& sub_path, const std::string& copy) {
  const auto source = cat(directory, "/", data_link, "/", sub_path);
  if (!io::exists(source)) return io::make_directories(copy, 0755);
  std::error_code failure;
  std::filesystem::copy(source, copy, std::filesystem::copy_options::recursive, failure);
  if (failure) return io::system_failure("copy", sub_path, failure.value());
  return {};
}

}  // namespace interlink::runner
