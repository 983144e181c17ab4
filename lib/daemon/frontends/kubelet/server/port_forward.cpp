#include "daemon/frontends/kubelet/server/port_forward.hpp"

#include "daemon/frontends/kubelet/server/spdy_connection.hpp"

namespace interlink::links {
namespace {

/// This SPDY has no flow control, so an upload that the pod does not take holds up the caller's other connections.
/// It is cut off after the first of these if there are any, and otherwise after the second.
constexpr duration shared_stall_timeout = 10s;
constexpr duration sole_stall_timeout = 5min;
constexpr std::size_t max_half_pairs = 256;

/// Serves one `kubectl port-forward`.
class forwarder : public std::enable_shared_from_this<forwarder> {
 public:
  forwarder(std::shared_ptr<pod_session> session, std::shared_ptr<spdy::connection> caller)
      : session_(std::move(session)), caller_(std::move(caller)) {}

  task<> run() {
    const io::on_exit leave([this] { caller_->close(); });
    caller_->spawn(close_all_with_caller(shared_from_this()));
    for (;;) {
      caller_->close_at(steady_now() + spdy::idle_timeout);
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
    const auto deadline = steady_now() + (by_data_stream_.size() > 1 ? shared_stall_timeout : sole_stall_timeout);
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
    auto next = co_await pod->receive();
    while (next && next->on == link::channel::output) {
      co_await self->caller_->send(pair.data, next->bytes);
      next = co_await pod->receive();
    }
    if (next) {
      auto error_message = next->on == link::channel::outcome ? link::outcome_in(next).error_message : "";
      co_await self->end_pair(pair, std::move(error_message));
    } else if (connection->is_caller_open) {
      // kubectl takes a reset for the end of the data, so only an error shows that a download was cut.
      co_await self->end_pair(pair, "the connection was reset in the pod, or the link to the pod was lost");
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

}  // namespace

task<> serve_port_forward(io::task_group* tasks, std::shared_ptr<pod_session> session,
                          std::shared_ptr<io::connection> peer, std::string unread) {
  auto caller = spdy::connection::take_over(*tasks, std::move(peer), std::move(unread));
  const auto self = std::make_shared<forwarder>(std::move(session), std::move(caller));
  co_await self->run();
}

}  // namespace interlink::links
