#include "reach/port_forward.hpp"

#include "reach/spdy_connection.hpp"

namespace interlink::reach {
namespace {

/// This SPDY has no flow control, so an upload that the pod does not take holds up the caller's other connections.
/// It is cut off after the first of these if there are any, and otherwise after the second.
constexpr duration stall_beside_others = 10s;
constexpr duration stall_alone = 5min;
constexpr std::size_t most_half_pairs = 256;

class forwarder : public std::enable_shared_from_this<forwarder> {
 public:
  forwarder(std::shared_ptr<visit> guest, std::shared_ptr<spdy::connection> caller)
      : guest_(std::move(guest)), caller_(std::move(caller)) {}

  task<> run() {
    os::spawn(close_all_with_the_caller(shared_from_this()));
    for (;;) {
      caller_->close_at(steady_now() + spdy::longest_idleness);
      auto next = co_await caller_->next();
      if (!next) co_return;
      auto taking =
          next->what == spdy::event::kind::opened ? take_stream(std::move(*next)) : take_data(std::move(*next));
      co_await std::move(taking);
    }
  }

 private:
  struct stream_pair {
    std::uint32_t data = 0;
    std::uint32_t error = 0;
  };

  task<> take_stream(spdy::event opened) {
    if (half_pairs_.size() >= most_half_pairs) co_return caller_->close();
    const auto request = opened.headers["requestid"].substr(0, 64);
    auto& half = half_pairs_[request];
    (opened.headers["streamtype"] == "error" ? half.error : half.data) = opened.id;
    if (half.data == 0 || half.error == 0) co_return;
    const auto pair = half_pairs_.extract(request).mapped();

    const link::request asked{.what = link::purpose::forward,
                              .port = to_number<std::uint16_t>(opened.headers["port"]).value_or(0)};
    const auto pod = co_await guest_->open(asked);
    if (!pod) co_return co_await end_pair(pair, pod.error().message);
    if (!caller_->is_open()) co_return;
    by_data_stream_[pair.data] = *pod;
    os::spawn(pass_answers(shared_from_this(), pair, *pod));
  }

  task<> take_data(spdy::event next) {
    const auto found = by_data_stream_.find(next.id);
    if (found == by_data_stream_.end()) co_return;
    const auto pod = found->second;
    if (next.what == spdy::event::kind::reset) co_return pod->close();
    const auto deadline = steady_now() + (by_data_stream_.size() > 1 ? stall_beside_others : stall_alone);
    bool is_sent = true;
    if (!next.bytes.empty()) is_sent = co_await pod->send(link::lane::input, std::move(next.bytes), deadline);
    if (is_sent && next.is_last) is_sent = co_await pod->send(link::lane::end, "", deadline);
    if (is_sent || !pod->is_open()) co_return;
    pod->close();
    co_await caller_->reset(next.id);
  }

  /// kubectl ends altogether when it reads a problem.
  task<> end_pair(stream_pair pair, std::string problem) {
    if (!problem.empty()) co_await caller_->send(pair.error, problem);
    co_await caller_->finish(pair.data);
    co_await caller_->finish(pair.error);
  }

  static task<> pass_answers(std::shared_ptr<forwarder> self, stream_pair pair, link::stream_ptr pod) {
    auto next = co_await pod->receive();
    while (next && next->on == link::lane::output) {
      co_await self->caller_->send(pair.data, next->bytes);
      next = co_await pod->receive();
    }
    const bool has_outcome = next && next->on == link::lane::outcome;
    auto problem = has_outcome ? link::outcome_in(next).problem : "";
    co_await self->end_pair(pair, std::move(problem));
    // The caller may go on sending.
    while (next) next = co_await pod->receive();
    self->by_data_stream_.erase(pair.data);
  }

  static task<> close_all_with_the_caller(std::shared_ptr<forwarder> self) {
    co_await self->caller_->await_close();
    for (const auto& [id, pod] : self->by_data_stream_) pod->close();
  }

  std::shared_ptr<visit> guest_;
  std::shared_ptr<spdy::connection> caller_;
  std::map<std::string, stream_pair> half_pairs_;  // by the header `requestID`
  std::map<std::uint32_t, link::stream_ptr> by_data_stream_;
};

}  // namespace

task<> serve_port_forward(std::shared_ptr<visit> guest, std::shared_ptr<os::channel> peer, std::string unread) {
  auto caller = spdy::connection::take_over(std::move(peer), std::move(unread));
  const auto self = std::make_shared<forwarder>(std::move(guest), std::move(caller));
  co_await self->run();
}

}  // namespace interlink::reach
