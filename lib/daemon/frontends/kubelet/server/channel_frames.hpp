#pragma once

#include <array>
#include <span>

#include "common/link/websocket.hpp"
#include "daemon/frontends/kubelet/server/stream_event.hpp"

/// Kubernetes' channels on a WebSocket: each message begins with the number of its channel. No IO.
namespace interlink::links::channels {

/// One of the WebSocket subprotocols that a kubelet speaks.
struct subprotocol {
  std::string_view name;   // empty for a caller that offers none
  int version = 1;         // from 4 on a command ends with a Status object, and from 5 on a channel can be closed
  bool is_base64 = false;  // messages are text: a digit, and then base64
};

inline constexpr auto for_commands = std::to_array<subprotocol>({{"", 1, false},
                                                                 {"channel.k8s.io", 1, false},
                                                                 {"base64.channel.k8s.io", 1, true},
                                                                 {"v4.channel.k8s.io", 4, false},
                                                                 {"v4.base64.channel.k8s.io", 4, true},
                                                                 {"v5.channel.k8s.io", 5, false}});
inline constexpr auto for_forwards = std::to_array<subprotocol>(
    {{"", 4, false}, {"v4.channel.k8s.io", 4, false}, {"v4.base64.channel.k8s.io", 4, true}});

/// In base64 a channel is one character from `0` on, and a text frame must be UTF-8.
inline constexpr std::size_t max_channels = 64;

/// The first in the header Sec-WebSocket-Protocol that is among `known`.
result<subprotocol> negotiate(std::string_view offered, std::span<const subprotocol> known);

/// A server's whole frame.
std::string message_frame(const subprotocol& spoken, std::uint32_t channel, std::string_view bytes);

/// Passes a client's data on as it comes, so it keeps no message and needs no bound on their size.
class message_reader {
 public:
  struct content {
    std::vector<stream_event> events;
    std::optional<std::string> ping;  // the last one
    bool is_closed = false;
  };

  explicit message_reader(subprotocol spoken) : spoken_(spoken) {}
  result<content> feed(std::string_view bytes);

 private:
  result<> read_part(std::string_view part, bool ends_message, std::vector<stream_event>& events);
  result<std::string> decode_base64(std::string_view part, bool ends_message);

  subprotocol spoken_;
  link::frame_reader frames_{true, link::frame_reader::mode::messages};
  std::optional<std::uint8_t> channel_;  // of the current message, once its first byte has come
  std::string undecoded_;                // less than a group of four characters
};

}  // namespace interlink::links::channels
