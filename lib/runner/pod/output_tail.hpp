#pragma once

#include "common/io/stream.hpp"

namespace interlink::runner {

/// The last bytes that a program has written, for an error message.
struct output_tail {
  std::string text;
  bool is_complete = false;
  io::event completed;
};

/// Reads `output` to its end, and keeps the last `limit` bytes in `tail`.
inline task<> read_tail(io::stream output, std::size_t limit, std::shared_ptr<output_tail> tail) {
  const io::on_exit complete([&tail] {
    tail->is_complete = true;
    tail->completed.notify_all();
  });
  for (;;) {
    const auto bytes = co_await output.read();
    if (bytes.empty()) break;
    keep_end(tail->text += bytes, limit);
  }
}

}  // namespace interlink::runner
