#include "daemon/jobs/store/reserve.hpp"

#include <fcntl.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "common/io/files.hpp"

namespace interlink::store {
namespace {

constexpr std::uint64_t largest_reserve = 32 << 20;

}  // namespace

std::optional<disk_usage> usage_of_disk(const std::string& directory) {
  struct statvfs disk{};
  if (statvfs(directory.c_str(), &disk) != 0 || disk.f_blocks == 0) return std::nullopt;
  return disk_usage{.free_bytes = disk.f_bavail * disk.f_frsize, .size_bytes = disk.f_blocks * disk.f_frsize};
}

void reserve::adjust() {
  const auto disk = usage_of_disk(directory_);
  if (!disk) return;
  const auto size = std::min(largest_reserve, disk->size_bytes / 8);
  const auto room = disk->free_bytes;
  if (is_held_ && room < size / 4) return give_back();
  if (is_held_) return;

  const auto file = io::open(directory_ + "/reserve", O_WRONLY | O_CREAT);
  const auto had = file ? file->size() : 0;
  is_held_ = file && room + had >= 2 * size && posix_fallocate(file->get(), 0, static_cast<off_t>(2 * size)) == 0 &&
             ftruncate(file->get(), static_cast<off_t>(size)) == 0;
  if (is_held_) error_message_.clear();
  if (!is_held_) give_back();
}

void reserve::give_back() {
  unlink((directory_ + "/reserve").c_str());
  is_held_ = false;
  error_message_ = cat("No space left on the disk of the data directory ", directory_);
}

result<> reserve::status() const {
  if (error_message_.empty()) return {};
  return fail(error_message_, fault::unavailable);
}

}  // namespace interlink::store
