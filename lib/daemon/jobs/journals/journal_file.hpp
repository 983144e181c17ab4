#pragma once

#include "common/io/files.hpp"
#include "common/journal/record.hpp"

/// A journal on this host's disk. Its oldest part is dropped by punching a hole, so that offsets stay as they are
/// for HTCondor, which appends to it, and for every reader.
namespace interlink::journals {

/// `file` must outlive the source.
byte_source source_of(const io::file& file);
/// Where the hole ends.
std::uint64_t first_data(const io::file& file);
result<> drop_oldest(const std::string& path, std::uint64_t keep);

/// How far a journal has been read.
struct journal_cursor {
  std::uint64_t offset = 0;
  std::uint64_t room_until = 0;  // the disk has given the file its blocks up to here
};

/// What one read of a journal has found.
struct journal_update {
  journal_cursor cursor;
  std::vector<journal::snapshot> snapshots;  // the last of each attempt, oldest first
  std::uint64_t growth = 0;
  std::string error_message;  // why it could not be read. A journal that does not exist has none.
  std::string trim_error;
  bool lacks_room = false;
};

/// Reads what is new, keeps the file under `cap`, and sets room aside for what comes next. HTCondor evicts a job whose
/// stream it cannot write.
journal_update read_journal(const std::string& path, journal_cursor from, std::uint64_t cap);

/// Appends to `target` the records of `chunk` that come after its last, removes `chunk`, and returns the position
/// reached. Unless `allow_gap`, it appends nothing and returns nothing if records between the two are missing.
result<std::optional<journal::position>> merge_journal(const std::string& chunk, const std::string& target,
                                                       bool allow_gap);
/// The same for lines from the link, which are not flushed to the disk since the runner can send them again.
result<journal::position> append_to_journal(std::string_view lines, const std::string& target);

}  // namespace interlink::journals
