#pragma once

#include <csignal>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "common/io/loop.hpp"
#include "common/util/result.hpp"
#include "common/util/text.hpp"

namespace interlink::io {

/// A program to start, and the process attributes that it gets.
struct command {
  strings arguments;            // the first names the program, which is looked up on PATH
  strings environment;          // NAME=VALUE, on top of this process's own
  std::string directory;        // empty: this process's own
  int orphan_signal = SIGKILL;  // what the child gets if this process dies; 0 for nothing
  int network = -1;             // a network namespace for it to join
};

/// A running program in a process group of its own. Destroying it kills the group.
class child {
 public:
  /// `descriptors` become the child's 0, 1, 2 and so on; -1 stands for /dev/null. No shell is involved.
  static result<child> start(const command& program, std::vector<int> descriptors);

  child(child&& other) noexcept : pid_(std::exchange(other.pid_, 0)), code_(other.code_) {}
  child& operator=(child&&) = delete;
  ~child();

  /// 0 once it has been waited for.
  [[nodiscard]] int pid() const { return pid_; }
  void signal(int number) const;
  void signal_group(int number) const;
  /// Its exit code, or 128 plus the signal; nothing if it still runs at the deadline.
  /// What is left of its process group is killed when it ends.
  task<std::optional<int>> wait_until(instant deadline = instant::max());

 private:
  explicit child(int pid) : pid_(pid) {}

  int pid_;
  int code_ = 0;
};

/// What `run_command` found.
struct finished_command {
  int code = 0;
  bool timed_out = false;
  bool truncated = false;  // stdout went past its limit
  std::string output;
  std::string errors;  // the last few KiB of stderr

  [[nodiscard]] bool succeeded() const { return code == 0 && !timed_out && !truncated; }
  /// What went wrong: the end of the program's output, if it printed any.
  [[nodiscard]] std::string error_message() const;
};

/// The input and the bounds of `run_command`.
struct run_options {
  duration limit = 30s;                // the program is killed after this time
  std::string input;                   // its stdin
  std::size_t output_limit = 1 << 20;  // bytes of stdout, past which it is discarded
  /// If set, takes stdout chunk by chunk in place of `finished_command::output`.
  std::function<void(std::string_view)> on_output;
};

/// Runs a program to its end or its deadline. One that cannot start gives code 127. Cancelling the caller kills it.
task<finished_command> run_command(command program, run_options options);

}  // namespace interlink::io
