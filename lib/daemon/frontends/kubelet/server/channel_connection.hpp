#pragma once

#include <deque>

#include "daemon/frontends/kubelet/server/caller_connection.hpp"
#include "daemon/frontends/kubelet/server/channel_frames.hpp"

namespace interlink::links::channels {

/// A WebSocket whose streams are channels. Their numbers follow from the request, so none is ever opened or reset.
class connection final : public caller_connection {
 public:
  static std::shared_ptr<connection> take_over(io::task_group& tasks, subprotocol spoken,
                                               std::shared_ptr<io::connection> peer, std::string unread);

  task<std::optional<stream_event>> next() override;
  /// A server cannot end one channel, so this closes the WebSocket.
  task<> end_session(std::vector<std::uint32_t> streams) override;

 private:
  connection(io::task_group& tasks, subprotocol spoken, std::shared_ptr<io::connection> peer, std::string unread)
      : caller_connection(tasks, std::move(peer), std::move(unread)), spoken_(spoken), messages_(spoken) {}
  [[nodiscard]] std::string encode_data(std::uint32_t stream, std::string_view bytes) const override;
  [[nodiscard]] std::string encode_heartbeat() const override;

  subprotocol spoken_;
  message_reader messages_;
  std::deque<stream_event> events_;
  bool has_peer_closed_ = false;
};

}  // namespace interlink::links::channels
