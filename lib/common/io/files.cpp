#include "common/io/files.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <filesystem>
#include <memory>
#include <system_error>

namespace interlink::io {
namespace {

result<strings> list_at(int parent, const char* name, int flags) {
  file opened(openat(parent, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC | flags));
  const std::unique_ptr<DIR, int (*)(DIR*)> directory(opened ? fdopendir(opened.get()) : nullptr, closedir);
  if (!directory) return system_failure("list", name);
  opened.release();
  for (strings names;;) {
    errno = 0;
    const dirent* entry = readdir(directory.get());
    if (entry == nullptr && errno != 0) return system_failure("list", name);
    if (entry == nullptr) return names;
    const std::string_view found = entry->d_name;
    if (found != "." && found != "..") names.emplace_back(found);
  }
}

bool remove_at(int parent, const char* name, int depth_left) {
  if (unlinkat(parent, name, 0) == 0 || errno == ENOENT) return true;
  if (errno != EISDIR || depth_left == 0) return false;
  fchmodat(parent, name, 0700, 0);
  const file directory(openat(parent, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  for (const auto& child : list_at(parent, name, O_NOFOLLOW).value_or(strings{}))
    remove_at(directory.get(), child.c_str(), depth_left - 1);
  return unlinkat(parent, name, AT_REMOVEDIR) == 0;
}

}  // namespace

file& file::operator=(file&& other) noexcept {
  const file old(std::exchange(descriptor_, other.release()));
  return *this;
}

file::~file() {
  const int cause = errno;
  if (descriptor_ >= 0) close(descriptor_);
  errno = cause;
}

std::uint64_t file::size() const {
  struct stat status{};
  return fstat(descriptor_, &status) == 0 ? static_cast<std::uint64_t>(status.st_size) : 0;
}

std::string file::read_at(std::uint64_t offset, std::size_t count) const {
  std::string bytes;
  bytes.resize_and_overwrite(count, [&](char* data, std::size_t /*capacity*/) {
    return static_cast<std::size_t>(std::max<ssize_t>(pread(descriptor_, data, count, static_cast<off_t>(offset)), 0));
  });
  return bytes;
}

bool file::write(std::string_view bytes) const {
  while (!bytes.empty()) {
    const auto written = ::write(descriptor_, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return false;
    bytes.remove_prefix(static_cast<std::size_t>(std::max<ssize_t>(written, 0)));
  }
  return true;
}

result<pipe_ends> make_pipe() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return system_failure("make", "a pipe");
  return pipe_ends{file(ends[0]), file(ends[1])};
}

result<pipe_ends> make_socket_pair() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) return system_failure("make", "a socket");
  return pipe_ends{file(ends[0]), file(ends[1])};
}

std::unexpected<error> system_failure(std::string_view action, std::string_view path, int cause) {
  return fail(cat("cannot ", action, " ", path, ": ", std::generic_category().message(cause)),
              cause == ENOENT ? fault::not_found : fault::internal);
}

result<file> open(const std::string& path, int flags, unsigned mode) {
  file opened(::open(path.c_str(), flags | O_CLOEXEC, mode));
  if (!opened) return system_failure("open", path);
  return opened;
}

result<std::string> read_file(const std::string& path, std::size_t limit) {
  const auto opened = open(path, O_RDONLY);
  if (!opened) return std::unexpected(opened.error());
  std::string bytes;
  std::array<char, 16384> block;
  for (;;) {
    const auto count = read(opened->get(), block.data(), block.size());
    if (count == 0) return bytes;
    if (count < 0 && errno != EINTR) return system_failure("read", path);
    bytes.append(block.data(), static_cast<std::size_t>(std::max<ssize_t>(count, 0)));
    if (bytes.size() > limit) return fail(cat(path, " is larger than ", limit, " bytes"));
  }
}

result<> write_file(const std::string& path, std::string_view bytes, unsigned mode) {
  const auto opened = open(path, O_WRONLY | O_CREAT | O_TRUNC, mode);
  if (!opened) return std::unexpected(opened.error());
  if (!opened->write(bytes) || fchmod(opened->get(), mode) != 0) return system_failure("write", path);
  return {};
}

result<> replace_file(const std::string& path, std::string_view bytes) {
  const auto draft = path + ".new";
  auto done = write_file(draft, bytes).and_then([&] { return sync(draft); });
  if (done && rename(draft.c_str(), path.c_str()) != 0) done = system_failure("replace", path);
  if (!done) unlink(draft.c_str());
  return done.and_then([&] { return sync(parent_of(path)); });
}

result<> sync(const std::string& path) {
  const auto opened = open(path, O_RDONLY);
  if (!opened) return std::unexpected(opened.error());
  if (fsync(opened->get()) != 0 && errno != EINVAL) return system_failure("flush", path);
  return {};
}

result<> make_directories(const std::string& path, unsigned mode) {
  const auto made = [&] { return mkdir(path.c_str(), mode) == 0 || (errno == EEXIST && is_directory(path)); };
  if (made()) return {};
  if (errno == ENOENT && parent_of(path) != path) {
    if (auto parent = make_directories(parent_of(path), mode); !parent) return parent;
    if (made()) return {};
  }
  return system_failure("make the directory", path);
}

result<> remove_tree(const std::string& path) {
  if (!remove_at(AT_FDCWD, path.c_str(), 256)) return system_failure("remove", path);
  return {};
}

result<strings> read_directory(const std::string& path) {
  auto names = list_at(AT_FDCWD, path.c_str(), 0);
  if (names) std::ranges::sort(*names);
  return names;
}

strings list_directory(const std::string& path) { return read_directory(path).value_or(strings{}); }

bool exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

bool is_directory(const std::string& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode);
}

std::int64_t modified_at(const std::string& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 ? (status.st_mtim.tv_sec * 1'000'000'000) + status.st_mtim.tv_nsec : 0;
}

std::string parent_of(std::string_view path) {
  const auto slash = path.rfind('/');
  return slash == std::string_view::npos ? "." : std::string(path.substr(0, std::max<std::size_t>(slash, 1)));
}

std::string absolute(std::string_view path) {
  std::error_code ignored;
  auto whole = (std::filesystem::current_path(ignored) / path).lexically_normal().string();
  if (whole.size() > 1 && whole.ends_with('/')) whole.pop_back();
  return whole;
}

result<std::string> real_path(const std::string& path) {
  std::array<char, PATH_MAX> resolved{};
  if (realpath(path.c_str(), resolved.data()) == nullptr) return system_failure("find", path);
  return resolved.data();
}

result<std::string> resolve_inside(const std::string& root, std::string_view path) {
  constexpr int max_links = 40;
  auto ahead = split(path, "/");
  std::ranges::reverse(ahead);
  std::string walked;
  for (int links = 0; !ahead.empty();) {
    const auto name = std::move(ahead.back());
    ahead.pop_back();
    if (name == "..") walked.erase(std::min(walked.rfind('/'), walked.size()));
    if (name == "." || name == "..") continue;

    std::array<char, PATH_MAX> target;
    const auto size = readlink(cat(root, walked, "/", name).c_str(), target.data(), target.size());
    if (size <= 0) {
      walked += "/" + name;
      continue;
    }
    if (++links > max_links) return system_failure("follow", path, ELOOP);
    if (target[0] == '/') walked.clear();
    const auto parts = split({target.data(), static_cast<std::size_t>(size)}, "/");
    ahead.insert(ahead.end(), parts.rbegin(), parts.rend());
  }
  return walked;
}

}  // namespace interlink::io
