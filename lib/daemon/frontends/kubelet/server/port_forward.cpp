#include "daemon/frontends/kubelet/server/port_forward.hpp"

#include "daemon/frontends/kubelet/server/channel_connection.hpp"
#include "daemon/frontends/kubelet/server/spdy_connection.hpp"

namespace interlink::links {
namespace {

/// Neither protocol has flow control, so an upload that the pod does not take holds up the caller's other connections.
/// It is cut off after the first of these if there are any, and otherwise after the second.
constexpr duration shared_stall_timeout = 10s;
constexpr duration sole_stall_timeout = 5min;
constexpr std::size_t max_half_pairs = 256;
constexpr std::string_view cut_forward_message = "the connection was reset in the pod, or the link to the pod was lost";

instant stall_deadline(std::size_t connections) {
  return steady_now() + (connections > 1 ? shared_stall_timeout : sole_stall_timeout);
}

/// Returns the chunk that ends the pod's output, or nothing if that was cut.
task<std::optional<link::chunk>> copy_download(link::stream_ptr pod, std::shared_ptr<caller_connection> caller,
                                               std::uint32_t stream) {
  auto next = co_await pod->receive();
  while (next && next->on == link::channel::output) {
    co_await caller->send(stream, next->bytes);
    next = co_await pod->receive();
  }
  co_return next;
}

/// Empty after an orderly end.
std::string forward_error_in(const link::chunk& last) {
  return last.on == link::channel::outcome ? link::outcome_in(last).error_message : "";
}

/// Serves one `kubectl port-forward`.
class forwarder : public std::enable_shared_from_this<forwarder> {
 public:
  forwarder(std::shared_ptr<pod_session> session, std::shared_ptr<spdy::connection> caller)
      : session_(std::move(session)), caller_(std::move(caller)) {}

  task<> run() {
    const io::on_exit leave([this] { caller_->close(); });
    caller_->spawn(close_all_with_caller(shared_from_this()));
    for (;;) {
      caller_->close_at(steady_now() + session_idle_timeout);
      auto next = co_await caller_->next();
      if (!next) co_return;
      if (next->type == spdy::event::kind::opened) {
        co_await on_stream_opened(std::move(*next));
      } else {
        co_await on_stream_data(std::move(*next));
      }
    }
  }

 private:
  /// The ids of the two SPDY streams of a TCP connection; 0 until opened.
  struct stream_pair {
    std::uint32_t data = 0;
    std::uint32_t error = 0;
  };

  /// One TCP connection.
  struct forwarded {
    link::stream_ptr pod;
    bool is_caller_open = true;  // the caller has neither ended nor reset its side, and has not been cut off
  };

  task<> on_stream_opened(spdy::event opened) {
    if (half_pairs_.size() >= max_half_pairs) co_return caller_->close();
    const auto request = opened.headers["requestid"].substr(0, 64);
    auto& half = half_pairs_[request];
    (opened.headers["streamtype"] == "error" ? half.error : half.data) = opened.id;
    if (half.data == 0 || half.error == 0) co_return;
    const auto pair = half_pairs_.extract(request).mapped();

    const link::request forward_request{.what = link::request_type::forward,
                                        .port = to_number<std::uint16_t>(opened.headers["port"]).value_or(0)};
    const auto pod = co_await session_->open(forward_request);
    // An error would end kubectl, and so all the connections that are within the limit.
    if (!pod && pod.error().kind == fault::over_quota) co_return co_await reset_pair(pair);
    if (!pod) co_return co_await end_pair(pair, pod.error().message);
    if (!caller_->is_open()) co_return;
    const auto connection = std::make_shared<forwarded>(*pod);
    by_data_stream_[pair.data] = connection;
    caller_->spawn(copy_from_pod(shared_from_this(), pair, connection));
  }

  task<> on_stream_data(spdy::event next) {
    const auto found = by_data_stream_.find(next.id);
    if (found == by_data_stream_.end()) co_return;
    const auto connection = found->second;
    const auto pod = connection->pod;
    if (next.is_last || next.type == spdy::event::kind::reset) connection->is_caller_open = false;
    if (next.type == spdy::event::kind::reset) co_return pod->close();
    const auto deadline = stall_deadline(by_data_stream_.size());
    bool is_sent = true;
    if (!next.bytes.empty()) is_sent = co_await pod->send(link::channel::input, std::move(next.bytes), deadline);
    if (is_sent && next.is_last) is_sent = co_await pod->send(link::channel::end, "", deadline);
    if (is_sent || !pod->is_open()) co_return;
    connection->is_caller_open = false;
    pod->close();
  }

  /// kubectl ends altogether when it reads an error.
  task<> end_pair(stream_pair pair, std::string error_message) {
    if (!error_message.empty()) co_await caller_->send(pair.error, error_message);
    co_await caller_->finish(pair.data);
    co_await caller_->finish(pair.error);
  }

  task<> reset_pair(stream_pair pair) {
    co_await caller_->reset(pair.data);
    co_await caller_->finish(pair.error);
  }

  static task<> copy_from_pod(std::shared_ptr<forwarder> self, stream_pair pair,
                              std::shared_ptr<forwarded> connection) {
    const auto pod = connection->pod;
    auto next = co_await copy_download(pod, self->caller_, pair.data);
    if (next) {
      co_await self->end_pair(pair, forward_error_in(*next));
    } else if (connection->is_caller_open) {
      // kubectl takes a reset for the end of the data, so only an error shows that a download was cut.
      co_await self->end_pair(pair, std::string(cut_forward_message));
    } else {
      co_await self->reset_pair(pair);
    }
    // The caller may go on sending.
    while (next) next = co_await pod->receive();
    self->by_data_stream_.erase(pair.data);
  }

  static task<> close_all_with_caller(std::shared_ptr<forwarder> self) {
    co_await self->caller_->await_close();
    for (const auto& [id, each] : self->by_data_stream_) each->pod->close();
  }

  std::shared_ptr<pod_session> session_;
  std::shared_ptr<spdy::connection> caller_;
  std::map<std::string, stream_pair> half_pairs_;  // by the header `requestID`
  std::map<std::uint32_t, std::shared_ptr<forwarded>> by_data_stream_;
};

/// Serves one WebSocket. The connection to the Nth port of its request has the channel 2N for its data, and the next
/// one for an error.
class channel_forwarder : public std::enable_shared_from_this<channel_forwarder> {
 public:
  explicit channel_forwarder(std::shared_ptr<caller_connection> caller) : caller_(std::move(caller)) {}

  task<> run(std::shared_ptr<pod_session> session, std::vector<std::uint16_t> ports) {
    const io::on_exit leave([this] { caller_->close(); });
    for (std::uint32_t channel = 0; channel < 2 * ports.size(); ++channel) {
      const auto first_message = little_endian(ports[channel / 2]);
      co_await caller_->send(channel, first_message);
    }
    for (std::uint32_t index = 0; index < ports.size() && caller_->is_open(); ++index)
      co_await connect(session, ports[index], 2 * index);

    caller_->spawn(close_all_with_caller(shared_from_this()));
    for (const auto& [channel, pod] : by_data_channel_) caller_->spawn(copy_from_pod(shared_from_this(), channel, pod));
    if (by_data_channel_.empty()) co_await end_session();
    for (;;) {
      auto next = co_await caller_->next();
      if (!next) co_return;
      co_await copy_to_pod(std::move(*next));
    }
  }

 private:
  static std::string little_endian(std::uint16_t port) {
    return {static_cast<char>(port & 0xffU), static_cast<char>(port >> 8U)};
  }

  task<> connect(std::shared_ptr<pod_session> session, std::uint16_t port, std::uint32_t channel) {
    const link::request forward_request{.what = link::request_type::forward, .port = port};
    const auto pod = co_await session->open(forward_request);
    if (pod) {
      by_data_channel_[channel] = *pod;
    } else {
      co_await caller_->send(channel + 1, pod.error().message);
    }
  }

  task<> copy_to_pod(stream_event next) {
    const auto found = by_data_channel_.find(next.id);
    if (found == by_data_channel_.end()) co_return;
    const auto pod = found->second;
    caller_->close_at(steady_now() + session_idle_timeout);
    const auto deadline = stall_deadline(by_data_channel_.size());
    const bool is_sent = co_await pod->send(link::channel::input, std::move(next.bytes), deadline);
    if (!is_sent) pod->close();
  }

  task<> end_session() {
    caller_->close_at(steady_now() + session_close_timeout);
    return caller_->end_session({});
  }

  /// A channel cannot be half closed, so the end of the pod's output ends the connection.
  static task<> copy_from_pod(std::shared_ptr<channel_forwarder> self, std::uint32_t channel, link::stream_ptr pod) {
    const auto last = co_await copy_download(pod, self->caller_, channel);
    pod->close();
    const auto error_message = last ? forward_error_in(*last) : std::string(cut_forward_message);
    if (!error_message.empty()) co_await self->caller_->send(channel + 1, error_message);
    self->by_data_channel_.erase(channel);
    if (self->by_data_channel_.empty()) co_await self->end_session();
  }

  static task<> close_all_with_caller(std::shared_ptr<channel_forwarder> self) {
    co_await self->caller_->await_close();
    for (const auto& [channel, pod] : self->by_data_channel_) pod->close();
  }

  std::shared_ptr<caller_connection> caller_;
  std::map<std::uint32_t, link::stream_ptr> by_data_channel_;  // the connections that have not ended
};

}  // namespace

task<> serve_port_forward(io::task_group* tasks, std::shared_ptr<pod_session> session,
                          std::shared_ptr<io::connection> peer, std::string unread) {
  auto caller = spdy::connection::take_over(*tasks, std::move(peer), std::move(unread));
  const auto self = std::make_shared<forwarder>(std::move(session), std::move(caller));
  co_await self->run();
}

task<> serve_websocket_forward(io::task_group* tasks, channels::subprotocol spoken, std::vector<std::uint16_t> ports,
                               std::shared_ptr<pod_session> session, std::shared_ptr<io::connection> peer,
                               std::string unread) {
  auto caller = channels::connection::take_over(*tasks, spoken, std::move(peer), std::move(unread));
  const auto self = std::make_shared<channel_forwarder>(std::move(caller));
  co_await self->run(std::move(session), std::move(ports));
}

}  // namespace interlink::links
