#pragma once

#include "common/util/json.hpp"

namespace interlink::links {

/// What has happened on one of a caller's streams, be that a stream of SPDY or a channel of a WebSocket.
struct stream_event {
  enum class kind : std::uint8_t { opened, data, reset, ping };
  kind type = kind::data;
  std::uint32_t id = 0;  // of the stream, or of the ping
  bool is_last = false;  // the peer will send no more on the stream
  std::string bytes;
  string_map headers;
};

}  // namespace interlink::links
