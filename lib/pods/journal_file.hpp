#pragma once

#include "journal/record.hpp"
#include "os/files.hpp"

/// A journal on this machine's disk. Its oldest part is dropped by punching a hole, so that offsets stay as they are
/// for HTCondor, which appends to it, and for every reader.
namespace interlink::pods {

/// `file` must outlive the source.
journal::source source_of(const os::file& file);
/// Where the hole ends.
std::uint64_t first_data(const os::file& file);
/// Where the last whole line of the range ends.
std::uint64_t end_of_lines(const journal::source& read, std::uint64_t begin, std::uint64_t end);
result<> drop_oldest(const std::string& path, std::uint64_t keep);

/// Appends to `target` the records of `piece` that come after its last, removes `piece`, and returns the position
/// reached. Unless `allow_gap`, it appends nothing and returns nothing if records between the two are missing.
result<std::optional<journal::position>> merge_journal(const std::string& piece, const std::string& target,
                                                       bool allow_gap);

}  // namespace interlink::pods
