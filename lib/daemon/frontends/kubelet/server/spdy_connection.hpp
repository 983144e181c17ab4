#pragma once

#include <deque>

#include "daemon/frontends/kubelet/server/caller_connection.hpp"
#include "daemon/frontends/kubelet/server/spdy_frames.hpp"

namespace interlink::links::spdy {

/// A connection on which the caller opens the streams, each with headers that say what it is for.
class connection final : public caller_connection {
 public:
  static std::shared_ptr<connection> take_over(io::task_group& tasks, std::shared_ptr<io::connection> peer,
                                               std::string unread);

  task<std::optional<event>> next() override;
  task<> end_session(std::vector<std::uint32_t> streams) override;
  /// Tells the peer that no more will come on the stream.
  task<bool> finish(std::uint32_t stream) { return write(data_frame(stream, "", true)); }
  task<bool> reset(std::uint32_t stream);

 private:
  connection(io::task_group& tasks, std::shared_ptr<io::connection> peer, std::string unread)
      : caller_connection(tasks, std::move(peer), std::move(unread)) {}
  [[nodiscard]] std::string encode_data(std::uint32_t stream, std::string_view bytes) const override;
  [[nodiscard]] std::string encode_heartbeat() const override;

  frame_reader frames_;
  header_codec replies_{header_codec::direction::writing};
  std::deque<event> events_;
};

}  // namespace interlink::links::spdy
