#pragma once

#include "daemon/frontends/kubelet/server/spdy_headers.hpp"
#include "daemon/frontends/kubelet/server/stream_event.hpp"

/// As much of SPDY/3.1 as the API server uses towards a kubelet, which is none of its flow control. No library that is
/// still kept speaks it.
namespace interlink::links::spdy {

enum class control_type : std::uint16_t {  // NOLINT(performance-enum-size): as wide as on the wire
  syn_stream = 1,
  syn_reply = 2,
  reset = 3,
  ping = 6,
  go_away = 7,
  headers = 8,
};

/// What a frame from the peer means.
using event = stream_event;

std::string control_frame(control_type type, std::uint32_t id, std::string_view rest = {});
std::string data_frame(std::uint32_t stream, std::string_view bytes, bool is_last);

/// Keeps no more than one control frame. Data is passed on as it comes. No IO.
class frame_reader {
 public:
  result<std::vector<event>> feed(std::string_view bytes);

 private:
  result<> read_control_frame(std::uint32_t type, bool is_last, std::vector<event>& found);

  header_codec headers_{header_codec::direction::reading};
  std::string head_;
  std::string body_;
  std::size_t data_taken_ = 0;
};

}  // namespace interlink::links::spdy
