#pragma once

#include "common/io/task_group.hpp"
#include "runner/htcondor/journal_writer.hpp"

namespace interlink::runner {

/// Copies the output of one run of a container into the journal, and to the clients of `kubectl attach`.
class container_log : public std::enable_shared_from_this<container_log> {
 public:
  container_log(io::task_group& tasks, journal_writer& journal, std::uint32_t container, std::uint32_t run)
      : tasks_(&tasks), journal_(&journal), container_(container), run_(run) {}

  /// Begins to copy a pipe or a terminal, until its end.
  void add_source(io::stream output);
  /// Waits for the end of all sources. Those still open at the deadline are closed.
  task<> drain(instant deadline);
  /// Sends `client` the output from now on, and returns when either ends.
  task<> attach(link::stream_ptr client);

  [[nodiscard]] std::uint64_t size() const { return size_; }
  /// As much of the end as the kubelet uses for a termination message.
  [[nodiscard]] const std::string& tail() const { return tail_; }

 private:
  static task<> copy(std::shared_ptr<container_log> self, io::stream output);
  task<> send_to_clients(std::string bytes);

  io::task_group* tasks_;
  journal_writer* journal_;
  std::uint32_t container_;
  std::uint32_t run_;
  std::vector<io::stream> sources_;
  int open_sources_ = 0;
  io::event source_ended_;
  std::vector<link::stream_ptr> clients_;
  std::uint64_t size_ = 0;
  std::string tail_;
};

}  // namespace interlink::runner
