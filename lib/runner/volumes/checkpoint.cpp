#include "runner/volumes/checkpoint.hpp"

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <memory>
#include <ranges>

#include "runner/volumes/volumes.hpp"

namespace interlink::runner {
namespace {

/// No volume's name has a dot.
constexpr std::string_view checkpoint_first_member = ".interlink-checkpoint-1";
constexpr std::string_view checkpoint_last_member = ".end";
/// The rest of PATH_MAX is for the job's directory on the next machine.
constexpr std::size_t max_checkpoint_member = 3072;
constexpr std::size_t checkpoint_block = 1 << 20;

using checkpoint_reader = std::unique_ptr<archive, decltype(&archive_read_free)>;

std::string checkpoint_path(const job& self) { return cat(self.directory, "/", plan::checkpoint_file); }

std::unexpected<error> archive_failure(archive* failed, fault kind = fault::unavailable) {
  const char* message = archive_error_string(failed);
  return fail(message != nullptr ? message : "the archive breaks off", kind);
}

class checkpoint_writer {
 public:
  checkpoint_writer(const io::file& draft, std::int64_t max_bytes) : max_bytes_(max_bytes) {
    // This format takes a name as the bytes that it is.
    archive_write_set_format_gnutar(out_.get());
    archive_write_open_fd(out_.get(), draft.get());
  }

  result<> add_mark(std::string_view name) {
    struct stat status{};
    status.st_mode = S_IFREG | 0644;
    return add_header(std::string(name), status, "");
  }

  result<> add_volume(const std::string& name, const std::string& directory) {
    std::error_code failure;
    std::filesystem::recursive_directory_iterator next(directory, failure);
    for (; !failure && next != std::filesystem::recursive_directory_iterator(); next.increment(failure)) {
      const auto& path = next->path().native();
      if (auto added = add_file(name + path.substr(directory.size()), path); !added) return added;
    }
    if (failure) return fail(cat("cannot read volume ", quote(name), ": ", failure.message()));
    return {};
  }

  result<> finish() {
    if (archive_write_close(out_.get()) != ARCHIVE_OK) return archive_failure(out_.get());
    return {};
  }

 private:
  result<> add_header(const std::string& member, const struct stat& status, const std::string& link_target) {
    const auto bytes = S_ISREG(status.st_mode) ? status.st_size : 0;
    if (bytes > max_bytes_ - archive_filter_bytes(out_.get(), 0))
      return fail(cat("they take more than ", max_bytes_ / k8s::mebibyte, "Mi (Job.MaxCheckpointSize)"));
    const std::unique_ptr<archive_entry, decltype(&archive_entry_free)> entry(archive_entry_new(), archive_entry_free);
    archive_entry_copy_stat(entry.get(), &status);
    archive_entry_set_size(entry.get(), bytes);
    archive_entry_copy_pathname(entry.get(), member.c_str());
    if (!link_target.empty()) archive_entry_copy_symlink(entry.get(), link_target.c_str());
    if (archive_write_header(out_.get(), entry.get()) < ARCHIVE_WARN) return archive_failure(out_.get());
    return {};
  }

  result<> add_file(const std::string& member, const std::string& path) {
    if (member.size() > max_checkpoint_member) return fail("a path is too long: " + quote(member));
    struct stat status{};
    if (lstat(path.c_str(), &status) != 0) return io::system_failure("examine", member);
    if (S_ISDIR(status.st_mode)) return add_header(member, status, "");
    if (S_ISLNK(status.st_mode)) {
      std::error_code failure;
      const auto target = std::filesystem::read_symlink(path, failure);
      return failure ? fail(cat("cannot read ", member, ": ", failure.message())) : add_header(member, status, target);
    }
    if (!S_ISREG(status.st_mode)) return {};

    const auto file = io::open(path, O_RDONLY | O_NOFOLLOW);
    if (!file) return std::unexpected(file.error());
    if (auto added = add_header(member, status, ""); !added) return added;
    for (std::uint64_t offset = 0; std::cmp_less(offset, status.st_size);) {
      const auto block = file->read_at(offset, std::min<std::uint64_t>(checkpoint_block, status.st_size - offset));
      if (block.empty()) return io::system_failure("read", member);
      if (archive_write_data(out_.get(), block.data(), block.size()) != std::ssize(block))
        return archive_failure(out_.get());
      offset += block.size();
    }
    return {};
  }

  std::unique_ptr<archive, decltype(&archive_write_free)> out_{archive_write_new(), archive_write_free};
  std::int64_t max_bytes_;
};

result<> write_checkpoint(const job& self, const std::string& path) {
  const auto draft = io::open(path, O_WRONLY | O_CREAT | O_TRUNC);
  if (!draft) return std::unexpected(draft.error());
  checkpoint_writer writer(*draft, self.plan.max_checkpoint_bytes);
  auto done = writer.add_mark(checkpoint_first_member);
  for (const auto& name : self.plan.kept_volumes) {
    if (done) done = writer.add_volume(name, volume_directory(self, name));
  }
  if (done) done = writer.add_mark(checkpoint_last_member);
  return done ? writer.finish() : done;
}

checkpoint_reader open_checkpoint(const job& self) {
  checkpoint_reader in(archive_read_new(), archive_read_free);
  archive_read_support_format_tar(in.get());
  archive_read_open_filename(in.get(), checkpoint_path(self).c_str(), checkpoint_block);
  return in;
}

std::string member_name(archive_entry* entry) {
  const char* name = archive_entry_pathname(entry);
  return name != nullptr ? name : "";
}

bool is_whole_checkpoint(const job& self) {
  const auto in = open_checkpoint(self);
  archive_entry* entry = nullptr;
  const auto has_next = [&] {
    const int code = archive_read_next_header(in.get(), &entry);
    return code == ARCHIVE_OK || code == ARCHIVE_WARN;
  };
  if (!has_next() || member_name(entry) != checkpoint_first_member) return false;
  while (has_next()) {
    if (member_name(entry) == checkpoint_last_member) return true;
  }
  return false;
}

/// What a member has beside its content.
struct restored_file {
  std::string path;
  struct stat status{};
};

/// Owners that this machine cannot give stay the job's.
void set_attributes(const std::string& path, const struct stat& status) {
  std::ignore = lchown(path.c_str(), status.st_uid, status.st_gid);
  if (!S_ISLNK(status.st_mode)) chmod(path.c_str(), status.st_mode & 07777);
  const std::array times{status.st_mtim, status.st_mtim};
  utimensat(AT_FDCWD, path.c_str(), times.data(), AT_SYMLINK_NOFOLLOW);
}

/// The path has no link above its last part, and nothing else changes the volume meanwhile.
result<> unpack_member(archive* in, archive_entry* entry, const std::string& path) {
  const auto type = archive_entry_filetype(entry);
  if (type == AE_IFDIR)
    return open_resolved(path, if_missing::make_directory).transform([](const io::file& /*held*/) {});
  // A staged input may be there.
  unlink(path.c_str());
  if (type == AE_IFLNK) {
    const char* target = archive_entry_symlink(entry);
    if (target == nullptr || symlink(target, path.c_str()) != 0) return io::system_failure("link", path);
    return {};
  }
  const auto file = io::open(path, O_WRONLY | O_CREAT | O_EXCL);
  if (!file) return std::unexpected(file.error());
  if (archive_read_data_into_fd(in, file->get()) != ARCHIVE_OK) return archive_failure(in);
  return {};
}

/// Where a member goes: into a directory of a kept volume that is reached without a link.
result<std::string> place_of_member(const job& self, const std::string& member) {
  // Unlike a path in a pod's spec, it may have any bytes.
  const auto parts = split(member, "/");
  const bool stays_inside = parts.size() > 1 && !std::ranges::contains(parts, "..");
  if (!stays_inside || !std::ranges::contains(self.plan.kept_volumes, parts.front()))
    return fail(cat("the archive has the foreign member ", quote(member)));
  auto top = io::real_path(volume_directory(self, parts.front()));
  if (!top) return top;
  auto path = cat(*top, "/", join(std::span(parts).subspan(1), "/"));
  return open_resolved(io::parent_of(path), if_missing::fail).transform([&](const io::file& /*held*/) { return path; });
}

}  // namespace

result<> save_checkpoint(const job& self) {
  const auto draft = self.work_path("checkpoint");
  auto done = write_checkpoint(self, draft);
  if (done && rename(draft.c_str(), checkpoint_path(self).c_str()) != 0) done = io::system_failure("rename", draft);
  unlink(draft.c_str());
  return done;
}

result<std::string> restore_checkpoint(const job& self) {
  struct stat archived{};
  if (stat(checkpoint_path(self).c_str(), &archived) != 0) return io::system_failure("examine", plan::checkpoint_file);
  if (archived.st_size == 0) return "";
  if (!is_whole_checkpoint(self)) return fail("the archive is damaged", fault::malformed);

  const auto in = open_checkpoint(self);
  std::vector<restored_file> directories;
  std::int64_t files = 0;
  std::int64_t bytes = 0;
  for (archive_entry* entry = nullptr;;) {
    const int code = archive_read_next_header(in.get(), &entry);
    if (code != ARCHIVE_OK && code != ARCHIVE_WARN) return archive_failure(in.get());
    const auto member = member_name(entry);
    if (member == checkpoint_last_member) break;
    if (member == checkpoint_first_member) continue;
    const auto path = place_of_member(self, member);
    const auto unpacked =
        path.and_then([&](const std::string& place) { return unpack_member(in.get(), entry, place); });
    if (!unpacked) return std::unexpected(unpacked.error());
    const auto& status = *archive_entry_stat(entry);
    if (S_ISDIR(status.st_mode)) {
      directories.push_back({*path, status});
      continue;
    }
    set_attributes(*path, status);
    ++files;
    bytes += status.st_size;
  }
  // Last, since a directory may be closed to writing.
  for (const auto& each : directories | std::views::reverse) set_attributes(each.path, each.status);
  return cat("Restored ", files, " file(s) with ", bytes, " bytes into ", join(self.plan.kept_volumes, ", "),
             " for attempt ", self.attempt);
}

void discard_checkpoint(const job& self) { (void)io::write_file(checkpoint_path(self), ""); }

}  // namespace interlink::runner
