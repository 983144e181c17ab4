#include "runner/image/layers.hpp"

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <memory>

#include "common/io/files.hpp"

namespace interlink::image {
namespace {

constexpr std::string_view whiteout = ".wh.";
constexpr std::string_view opaque_whiteout = ".wh..wh..opq";
constexpr std::size_t max_entries = 4'000'000;
constexpr std::size_t max_owners = 500'000;
constexpr std::size_t max_files_with_capabilities = 64;
constexpr int max_directory_depth = 256;

struct layer_input {
  const layer_source* source;
  result<std::string> chunk;
};

la_ssize_t next_chunk(archive* /*reader*/, void* state, const void** bytes) {
  auto& self = *static_cast<layer_input*>(state);
  if (self.chunk) self.chunk = (*self.source)();
  if (!self.chunk) return ARCHIVE_FATAL;
  *bytes = self.chunk->data();
  return std::ssize(*self.chunk);
}

std::unexpected<error> damaged_layer(archive* reader) {
  const char* message = archive_error_string(reader);
  return fail(cat("a layer is damaged: ", message != nullptr ? message : "it is no tar archive"));
}

std::string_view or_empty(const char* text) { return text != nullptr ? text : ""; }

std::array<timespec, 2> times_of(archive_entry* entry) {
  const timespec modified{archive_entry_mtime(entry), archive_entry_mtime_nsec(entry)};
  return {modified, modified};
}

result<> write_contents(archive* reader, archive_entry* entry, const std::string& path) {
  const auto file = io::open(path, O_WRONLY | O_CREAT | O_EXCL);
  if (!file) return std::unexpected(file.error());
  const void* block = nullptr;
  std::size_t size = 0;
  la_int64_t offset = 0;
  la_int64_t written = 0;
  for (int code = 0; (code = archive_read_data_block(reader, &block, &size, &offset)) != ARCHIVE_EOF;) {
    if (code < ARCHIVE_WARN) return damaged_layer(reader);
    if (offset != written) lseek(file->get(), offset, SEEK_SET);
    if (!file->write({static_cast<const char*>(block), size})) return io::system_failure("write", path);
    written = offset + static_cast<la_int64_t>(size);
  }
  const bool ends_in_a_hole = written < archive_entry_size(entry);
  if (ends_in_a_hole && ftruncate(file->get(), archive_entry_size(entry)) != 0)
    return io::system_failure("write", path);
  fchmod(file->get(), archive_entry_perm(entry) | S_IRUSR | S_IWUSR);
  // Python, for one, trusts its compiled files only while the times of their sources are as they were.
  futimens(file->get(), times_of(entry).data());
  return {};
}

/// Only `user.` can be set without privilege. Overlays take some of those as instructions, which no image may give.
bool is_kept_attribute(std::string_view name) {
  constexpr std::array reserved{"user.overlay.", "user.fuseoverlayfs.", "user.containers.", "user.rootlesscontainers"};
  const auto has_prefix = [name](const char* prefix) { return name.starts_with(prefix); };
  return name.starts_with("user.") && std::ranges::none_of(reserved, has_prefix);
}

/// As under containerd, a file system without extended attributes does not fail the pull.
void set_attributes(archive_entry* entry, const std::string& path) {
  const char* name = nullptr;
  const void* value = nullptr;
  std::size_t size = 0;
  archive_entry_xattr_reset(entry);
  while (archive_entry_xattr_next(entry, &name, &value, &size) == ARCHIVE_OK) {
    if (is_kept_attribute(or_empty(name))) lsetxattr(path.c_str(), name, value, size, 0);
  }
}

bool has_capabilities(archive_entry* entry) {
  const char* name = nullptr;
  const void* value = nullptr;
  std::size_t size = 0;
  archive_entry_xattr_reset(entry);
  while (archive_entry_xattr_next(entry, &name, &value, &size) == ARCHIVE_OK) {
    if (or_empty(name) == "security.capability") return true;
  }
  return false;
}

bool is_real_directory(const std::string& path) {
  struct stat status{};
  return lstat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode);
}

}  // namespace

result<> layer_stack::add(const layer_source& source) {
  const std::unique_ptr<archive, int (*)(archive*)> reader(archive_read_new(), archive_read_free);
  archive_read_support_filter_gzip(reader.get());
  archive_read_support_filter_zstd(reader.get());
  archive_read_support_format_tar(reader.get());
  archive_read_support_format_empty(reader.get());
  layer_input state{.source = &source};
  in_this_layer_.clear();

  result<> done;
  if (archive_read_open(reader.get(), &state, nullptr, next_chunk, nullptr) < ARCHIVE_WARN)
    done = damaged_layer(reader.get());
  archive_entry* entry = nullptr;
  for (std::size_t count = 0; done; ++count) {
    // A name that is not ASCII gives a warning, and its bytes as they are.
    const int code = archive_read_next_header(reader.get(), &entry);
    if (code == ARCHIVE_EOF) break;
    if (count == max_entries) return fail(cat("a layer has more than ", max_entries, " files"));
    done = code == ARCHIVE_OK || code == ARCHIVE_WARN ? add_entry(reader.get(), entry) : damaged_layer(reader.get());
  }
  has_lower_layers_ = true;
  if (!state.chunk) return std::unexpected(state.chunk.error());
  return done;
}

result<std::string> layer_stack::place_of(std::string_view name) {
  auto parts = split(name, "/");
  std::erase(parts, ".");
  if (parts.empty()) return "";
  const auto base = std::move(parts.back());
  parts.pop_back();
  if (base == "..") return fail(cat("a layer has the entry ", quote(name)));

  const auto directory_name = "/" + join(parts, "/");
  if (directory_name != last_directory_name_) {
    auto directory = io::resolve_inside(root_, directory_name);
    if (!directory) return directory;
    if (const auto made = io::make_directories(root_ + *directory, 0755); !made) return std::unexpected(made.error());
    last_directory_name_ = directory_name;
    last_directory_ = std::move(*directory);
  }
  return cat(last_directory_, "/", base);
}

result<> layer_stack::add_entry(archive* reader, archive_entry* entry) {
  const auto path = place_of(or_empty(archive_entry_pathname(entry)));
  if (!path) return std::unexpected(path.error());
  if (path->empty()) return {};
  const auto directory = path->substr(0, path->rfind('/'));
  const auto base = path->substr(directory.size() + 1);
  const bool is_whiteout = base.starts_with(whiteout);
  note_in_this_layer(is_whiteout ? directory : *path);
  if (is_whiteout) return apply_whiteout(directory, base);

  auto made = create(reader, entry, *path);
  if (made) set_attributes(entry, root_ + *path);
  const std::pair<std::uint32_t, std::uint32_t> owner(archive_entry_uid(entry), archive_entry_gid(entry));
  owners_.erase(*path);
  if ((owner.first != 0 || owner.second != 0) && owners_.size() < max_owners) owners_[*path] = owner;
  if (has_capabilities(entry) && with_capabilities_.size() < max_files_with_capabilities)
    with_capabilities_.insert(*path);
  return made;
}

void layer_stack::note_in_this_layer(std::string_view path) {
  // The directories above it count too, since an archive need not list them.
  for (; has_lower_layers_ && !path.empty(); path = path.substr(0, path.rfind('/'))) {
    if (!in_this_layer_.insert(stable_hash(path)).second) break;
  }
}

result<> layer_stack::apply_whiteout(const std::string& directory, std::string_view name) {
  if (name == opaque_whiteout) {
    remove_lower_layers(directory, max_directory_depth);
    return {};
  }
  const auto hidden = name.substr(whiteout.size());
  if (hidden.empty() || hidden == "." || hidden == "..")
    return fail(cat("a layer has the entry ", quote(cat(directory, "/", name))));
  if (!has_lower_layers_) return {};
  const auto target = cat(directory, "/", hidden);
  if (!in_this_layer_.contains(stable_hash(target))) return remove(target);
  if (is_real_directory(root_ + target)) remove_lower_layers(target, max_directory_depth);
  return {};
}

result<> layer_stack::create(archive* reader, archive_entry* entry, const std::string& path) {
  const auto whole = root_ + path;
  const auto linked_to = or_empty(archive_entry_hardlink(entry));
  const auto type = linked_to.empty() ? archive_entry_filetype(entry) : 0;
  const bool merges = type == AE_IFDIR && is_real_directory(whole);
  if (auto cleared = merges ? result<>() : remove(path); !cleared) return cleared;

  bool made = true;
  if (!linked_to.empty()) {
    const auto original = place_of(linked_to);
    if (!original) return std::unexpected(original.error());
    made = linkat(AT_FDCWD, (root_ + *original).c_str(), AT_FDCWD, whole.c_str(), 0) == 0;
  } else if (type == AE_IFREG) {
    return write_contents(reader, entry, whole);
  } else if (type == AE_IFDIR) {
    made =
        (merges || mkdir(whole.c_str(), 0700) == 0) && chmod(whole.c_str(), archive_entry_perm(entry) | S_IRWXU) == 0;
  } else if (type == AE_IFLNK) {
    last_directory_name_.clear();
    made = symlink(std::string(or_empty(archive_entry_symlink(entry))).c_str(), whole.c_str()) == 0;
  } else if (type == AE_IFIFO) {
    made = mkfifo(whole.c_str(), archive_entry_perm(entry) & 0777) == 0;
  }
  if (!made) return io::system_failure("make", one_line(whole));
  return {};
}

result<> layer_stack::remove(const std::string& path) {
  const auto whole = root_ + path;
  if (struct stat status{}; lstat(whole.c_str(), &status) != 0) return {};
  last_directory_name_.clear();
  owners_.erase(path);
  // '0' is the character after '/'.
  owners_.erase(owners_.lower_bound(path + "/"), owners_.lower_bound(path + "0"));
  with_capabilities_.erase(path);
  with_capabilities_.erase(with_capabilities_.lower_bound(path + "/"), with_capabilities_.lower_bound(path + "0"));
  return io::remove_tree(whole);
}

void layer_stack::remove_lower_layers(const std::string& directory, int depth_left) {
  if (!has_lower_layers_ || depth_left == 0) return;
  for (const auto& name : io::list_directory(root_ + directory)) {
    const auto path = cat(directory, "/", name);
    if (!in_this_layer_.contains(stable_hash(path))) {
      (void)remove(path);
    } else if (is_real_directory(root_ + path)) {
      remove_lower_layers(path, depth_left - 1);
    }
  }
}

std::string layer_stack::owners() const {
  std::string text;
  for (const auto& [path, owner] : owners_) text.append(cat(owner.first, " ", owner.second, " ", path)).push_back('\0');
  return text;
}

}  // namespace interlink::image
