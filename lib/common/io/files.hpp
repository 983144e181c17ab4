#pragma once

#include <cerrno>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "common/util/result.hpp"
#include "common/util/text.hpp"

/// Plain, blocking file operations. Every descriptor is close-on-exec.
namespace interlink::io {

/// Owns a file descriptor.
class file {
 public:
  file() = default;
  explicit file(int descriptor) : descriptor_(descriptor) {}
  file(file&& other) noexcept : descriptor_(other.release()) {}
  file& operator=(file&& other) noexcept;
  ~file();

  explicit operator bool() const { return descriptor_ >= 0; }
  [[nodiscard]] int get() const { return descriptor_; }
  int release() { return std::exchange(descriptor_, -1); }

  [[nodiscard]] std::uint64_t size() const;
  /// Up to `count` bytes; fewer at the end of the file or on an error.
  [[nodiscard]] std::string read_at(std::uint64_t offset, std::size_t count) const;
  /// Writes all of it, or leaves the cause in errno.
  [[nodiscard]] bool write(std::string_view bytes) const;

 private:
  int descriptor_ = -1;
};

/// Two ends of a pipe, or of a connected socket pair.
struct pipe_ends {
  file reader;
  file writer;
};

result<pipe_ends> make_pipe();
result<pipe_ends> make_socket_pair();

/// "cannot ACTION PATH: cause".
std::unexpected<error> system_failure(std::string_view action, std::string_view path, int cause = errno);

result<file> open(const std::string& path, int flags, unsigned mode = 0600);
result<std::string> read_file(const std::string& path, std::size_t limit = 1 << 20);
/// Creates or truncates, and gives the file exactly `mode`.
result<> write_file(const std::string& path, std::string_view bytes, unsigned mode = 0600);
/// Atomic and durable: a crash leaves the old content or the new.
result<> replace_file(const std::string& path, std::string_view bytes);
/// Flushes a file or a directory to the disk.
result<> sync(const std::string& path);
result<> make_directories(const std::string& path, unsigned mode = 0700);
/// Removes a file or tree whatever its modes, following no links. A missing path is no error.
result<> remove_tree(const std::string& path);
/// The names in a directory, sorted.
result<strings> read_directory(const std::string& path);
/// The same, for callers to whom a directory that cannot be read is as good as an empty one.
strings list_directory(const std::string& path);

bool exists(const std::string& path);
bool is_directory(const std::string& path);
/// In nanoseconds since 1970; 0 if there is no such file.
std::int64_t modified_at(const std::string& path);
std::string parent_of(std::string_view path);
/// Relative to the working directory, with no trailing slash.
std::string absolute(std::string_view path);
/// With every link resolved.
result<std::string> real_path(const std::string& path);
/// Where `path` leads for a process whose root is `root`: links are followed, and neither they nor ".." leave it.
/// The answer has no links, is empty or starts with a slash, and is to be put behind `root`. It need not exist.
result<std::string> resolve_inside(const std::string& root, std::string_view path);

}  // namespace interlink::io
