#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "common/io/files.hpp"
#include "common/io/loop.hpp"

namespace interlink::io {

/// A pipe or socket on the event loop. Copies share the descriptor, and one reader and one writer may work at a time.
class stream {
 public:
  stream() = default;
  explicit stream(file descriptor);

  /// Connects by TCP; the error holds the cause alone. `network` is a network namespace to connect in.
  static task<result<stream>> connect(std::string host, std::uint16_t port, instant deadline, int network = -1);

  static result<stream> connect(const std::string& socket_path);

  [[nodiscard]] bool is_open() const;
  [[nodiscard]] int descriptor() const;
  /// Ends every read and write, present and future.
  void close() const;
  /// Closes a TCP connection so that the peer reads an error, and not the end of the stream.
  void reset() const;
  /// Closes the stream at `deadline`, unless a later call moves it.
  void close_at(instant deadline) const;

  /// The next bytes, at most `limit`; empty at the end of the stream or on an error.
  [[nodiscard]] task<std::string> read(std::size_t limit = 65536) const;
  /// After an empty read: whether an error, a deadline or `close` came before the peer had ended the stream.
  [[nodiscard]] bool was_cut() const;
  /// What `read` would give if it need not wait; nothing otherwise.
  [[nodiscard]] std::optional<std::string> read_now(std::size_t limit = 65536) const;
  /// The next line without its newline; nothing at the end of the stream or past `limit`. Not to be mixed with `read`.
  [[nodiscard]] task<std::optional<std::string>> read_line(std::size_t limit) const;
  [[nodiscard]] task<bool> write(std::string bytes) const;
  /// For a library that does its own reading and writing. False if the stream has been closed.
  [[nodiscard]] task<bool> await_readable() const;
  [[nodiscard]] task<bool> await_writable() const;
  /// Until the socket has an error, or both directions have ended.
  [[nodiscard]] task<bool> await_hang_up() const;

  /// From now on, keeps the descriptors that come with the bytes of a Unix socket.
  void accept_descriptors() const;
  /// The oldest of those; closed if there is none.
  [[nodiscard]] file take_descriptor() const;

 private:
  struct state;
  enum class condition : std::uint8_t { readable, writable, hung_up };
  static task<std::string> read_from(std::shared_ptr<state> self, std::size_t limit);
  static task<bool> await(std::shared_ptr<state> self, condition awaited);
  std::shared_ptr<state> state_;
};

/// Writes all of `bytes` to a blocking Unix socket, with copies of the descriptors.
bool send_with_descriptors(const file& socket, std::string_view bytes, const std::vector<file>& descriptors);

}  // namespace interlink::io
