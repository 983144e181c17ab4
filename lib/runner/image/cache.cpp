#include "runner/image/cache.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "runner/image/disk_limit.hpp"

namespace interlink::image {
namespace {

constexpr duration cache_lock_timeout = 2h;
constexpr std::size_t key_length = 64;
constexpr std::string_view draft_suffix = ".new";

/// Measured once, and then kept in the entry.
std::int64_t size_of(const std::string& entry) {
  const auto size_file = entry + "/size";
  if (const auto recorded = to_number(io::read_file(size_file).value_or(""))) return *recorded;
  const auto bytes = measure_tree(entry).bytes;
  (void)io::write_file(size_file, cat(bytes));
  return bytes;
}

}  // namespace

result<> make_shared_directory(const std::string& directory) {
  if (io::is_directory(directory)) return {};
  const auto parent = io::parent_of(directory);
  if (auto made = io::is_directory(parent) ? result<>() : make_shared_directory(parent); !made) return made;
  if (mkdir(directory.c_str(), 0700) != 0) return errno == EEXIST ? result<>() : io::system_failure("make", directory);
  // The umask would narrow a mode that is given to mkdir.
  if (chmod(directory.c_str(), S_ISVTX | 0777) != 0) return io::system_failure("share", directory);
  return {};
}

result<cache> cache::open(std::string directory) {
  if (const auto made = io::make_directories(directory); !made) return std::unexpected(made.error());
  struct stat status{};
  if (lstat(directory.c_str(), &status) != 0 || status.st_uid != geteuid())
    return fail(directory + " belongs to another user");
  // Beside the entries of release 1.0, whose runners take no locks on them.
  directory += "/2";
  if (const auto made = io::make_directories(directory + "/names"); !made) return std::unexpected(made.error());
  return cache(std::move(directory));
}

// Each name has a byte of one file, so that no lock file has to be removed.
result<io::file> cache::try_lock(std::string_view name, bool shared) const {
  const auto path = directory_ + "/locks";
  auto file = io::open(path, O_RDWR | O_CREAT);
  if (!file) return file;
  struct flock range{};
  range.l_type = shared ? F_RDLCK : F_WRLCK;
  range.l_start = static_cast<off_t>(stable_hash(name) >> 2);
  range.l_len = 1;
  if (fcntl(file->get(), F_OFD_SETLK, &range) == 0) return file;
  if (errno == EAGAIN || errno == EACCES) return fail("another job is working on the image", fault::unavailable);
  return io::system_failure("lock", path);
}

task<result<io::file>> cache::lock(std::string name, bool shared) const {
  for (const auto deadline = steady_now() + cache_lock_timeout;; co_await io::sleep_for(100ms)) {
    auto taken = try_lock(name, shared);
    if (taken || taken.error().kind != fault::unavailable || steady_now() >= deadline) co_return taken;
  }
}

task<result<io::file>> cache::hold(std::string key) const {
  auto held = co_await lock(key, true);
  utimensat(AT_FDCWD, path_of(key).c_str(), nullptr, 0);
  co_return held;
}

task<result<>> cache::make_once(std::string key, std::function<task<result<>>(std::string)> fill) const {
  const auto entry = path_of(key);
  const auto draft = cat(entry, draft_suffix);
  const auto maker = co_await lock(cat(key, draft_suffix), false);
  if (!maker) co_return std::unexpected(maker.error());
  if (io::exists(entry)) co_return result<>();

  result<> done;
  co_await io::offload([&] { done = io::remove_tree(draft); });
  if (done) done = io::make_directories(draft);
  if (done) done = co_await fill(draft);
  if (done && rename(draft.c_str(), entry.c_str()) != 0) done = io::system_failure("rename", draft);
  if (!done) co_await io::offload([&] { (void)io::remove_tree(draft); });
  co_return done;
}

std::string cache::look_up(std::string_view name) const {
  auto key = io::read_file(cat(directory_, "/names/", name)).value_or("");
  return key.size() == key_length && is_word(key, "") ? key : "";
}

void cache::remember(std::string_view name, std::string_view key) const {
  // Without this file, the next job asks the registry again.
  if (look_up(name) != key) (void)io::write_file(cat(directory_, "/names/", name), key);
}

void cache::evict(std::int64_t limit) const {
  std::vector<std::pair<timestamp, std::string>> by_last_use;
  std::int64_t total = 0;
  for (const auto& name : io::list_directory(directory_)) {
    if (name.size() == key_length) {
      by_last_use.emplace_back(io::modified_at(path_of(name)), name);
      total += size_of(path_of(name));
    } else if (name.ends_with(draft_suffix)) {
      if (const auto abandoned = try_lock(name, false)) (void)io::remove_tree(path_of(name));
    }
  }
  std::ranges::sort(by_last_use);
  for (const auto& [used, key] : by_last_use) {
    if (total <= limit) break;
    const auto draft = cat(key, draft_suffix);
    const auto unused = try_lock(key, false);
    const auto maker = try_lock(draft, false);
    if (!unused || !maker) continue;
    const auto size = size_of(path_of(key));
    // Renamed first, so that a job that is killed here leaves no half of an entry.
    if (rename(path_of(key).c_str(), path_of(draft).c_str()) != 0) continue;
    total -= size;
    (void)io::remove_tree(path_of(draft));
  }
  for (const auto& name : io::list_directory(directory_ + "/names")) {
    const auto key = look_up(name);
    if (!key.empty() && !io::exists(path_of(key))) (void)io::remove_tree(cat(directory_, "/names/", name));
  }
}

}  // namespace interlink::image
