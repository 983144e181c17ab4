#pragma once

#include <memory>

#include "common/util/json.hpp"

struct z_stream_s;

namespace interlink::links::spdy {

/// One direction's header blocks, which SPDY compresses as one zlib stream. No IO.
class header_codec {
 public:
  enum class direction : std::uint8_t { reading, writing };

  explicit header_codec(direction mode);
  header_codec(const header_codec&) = delete;
  header_codec& operator=(const header_codec&) = delete;
  ~header_codec();

  /// Names come out in lower case. Fails if the block is broken, or holds more than 16 KiB.
  result<string_map> read(std::string_view compressed);
  std::string write(const string_map& headers);

 private:
  result<std::string> inflate_block(std::string_view compressed);

  direction mode_;
  std::unique_ptr<z_stream_s> state_;
};

}  // namespace interlink::links::spdy
