#include "runner/pod/container_log.hpp"

namespace interlink::runner {
namespace {

/// How long an attached client can hold the container's output up.
constexpr duration attach_send_timeout = 5s;
constexpr std::size_t log_chunk_bytes = 32 << 10;
/// The kubelet's limit for FallbackToLogsOnError.
constexpr std::size_t log_tail_bytes = 2048;

}  // namespace

void container_log::add_source(io::stream output) {
  ++open_sources_;
  sources_.push_back(output);
  tasks_->spawn("a container's log", copy(shared_from_this(), std::move(output)));
}

task<> container_log::copy(std::shared_ptr<container_log> self, io::stream output) {
  const io::on_exit count_down([&self] {
    --self->open_sources_;
    self->source_ended_.notify_all();
  });
  for (;;) {
    co_await self->journal_->await_room();
    auto bytes = co_await output.read(log_chunk_bytes);
    if (bytes.empty()) break;
    self->tail_.append(bytes, bytes.size() - std::min(bytes.size(), log_tail_bytes));
    keep_end(self->tail_, log_tail_bytes);
    self->journal_->add_log(self->container_, self->run_, self->size_, bytes);
    self->size_ += bytes.size();
    if (!self->clients_.empty()) co_await self->send_to_clients(std::move(bytes));
  }
}

task<> container_log::send_to_clients(std::string bytes) {
  // A copy, since clients come and go during a send.
  for (const auto& client : std::vector(clients_)) {
    const bool keeps_up = co_await client->send(link::channel::output, bytes, steady_now() + attach_send_timeout);
    if (!keeps_up) client->close();
  }
}

task<> container_log::drain(instant deadline) {
  for (const auto& source : sources_) source.close_at(deadline);
  while (open_sources_ > 0) co_await source_ended_.wait_until();
  sources_.clear();
}

task<> container_log::attach(link::stream_ptr client) {
  clients_.push_back(client);
  const io::on_exit detach([&] { std::erase(clients_, client); });
  while (client->is_open() && open_sources_ > 0) co_await source_ended_.wait_until(steady_now() + 1s);
}

}  // namespace interlink::runner
