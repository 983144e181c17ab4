#pragma once

#include <deque>

#include "common/io/stream.hpp"
#include "common/io/task_group.hpp"
#include "common/journal/record.hpp"
#include "common/link/multiplexer.hpp"
#include "runner/htcondor/job.hpp"

namespace interlink::runner {

/// Writes the journal: to a pipe that HTCondor streams to the access point, or for a spooled job to a file that is
/// kept under the cap. Adding a record never waits.
class journal_writer {
 public:
  journal_writer(const job& self, io::file streamed);
  journal_writer(const journal_writer&) = delete;
  journal_writer& operator=(const journal_writer&) = delete;
  ~journal_writer() = default;

  /// Returns the snapshot with its position.
  const journal::snapshot& add_state(journal::snapshot state);
  void add_log(std::uint32_t container, std::uint32_t run, std::uint64_t offset, std::string bytes);
  /// Holds a container's output back while the stream is behind, so that little lies ahead of a state record.
  /// If the stream has stalled, the container goes on and its oldest output is dropped.
  task<> await_room();
  /// Waits until HTCondor has taken everything.
  task<> flush();
  /// Sends a spooled job's records that come after `sent`, as they are written. It ends after `flush`, or with `peer`.
  /// A streamed job keeps no records, and sends its latest state whenever that changes.
  task<> feed(link::stream_ptr peer, journal::position sent);
  task<> stop_tasks() { return tasks_.cancel_and_join(); }

 private:
  void add(std::string line);
  void append_to_file(const std::string& line);
  bool shorten_file();
  bool replace_with_tail(std::uint64_t bytes);
  void start_file_anew(const std::string& line);
  task<> send_queue();
  task<> feed_states(link::stream_ptr peer, journal::position sent);

  std::string path_;
  std::uint64_t cap_;
  io::file file_;
  std::uint32_t file_cuts_ = 0;  // after each, offsets in the file mean something else
  bool is_file_broken_ = false;  // a write has failed, so the file may lack the last state
  bool is_complete_ = false;
  io::event file_grew_;
  io::event state_added_;
  io::stream pipe_;

  journal::position at_;  // of the last record
  journal::snapshot last_state_;
  std::string last_state_line_;
  std::size_t since_state_ = 0;  // the bytes of log records after the last state

  std::deque<std::string> queue_;  // lines that the pipe has not taken yet
  std::size_t queued_ = 0;         // their bytes
  bool sending_ = false;
  instant last_progress_;
  io::event progressed_;
  io::task_group tasks_;
};

}  // namespace interlink::runner
