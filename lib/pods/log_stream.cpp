#include "pods/log_stream.hpp"

#include <fcntl.h>

#include "pods/journal_file.hpp"
#include "pods/view.hpp"

namespace interlink::pods {
namespace {

constexpr std::size_t piece_size = 32 << 10;
/// How much of the journal is read before the loop gets a turn.
constexpr std::uint64_t turn_size = 128 << 10;

result<journal::run_id> find_run(const entry* self, const log_request& request) {
  if (self == nullptr) return fail(cat("PodUID: there is no pod ", quote(request.uid)), fault::not_found);
  const auto& pod = self->pod;
  if (pod.adopted())
    return fail("the Python plugin submitted this pod's job, and kept no logs for it", fault::not_found);
  const auto container = std::ranges::find(pod.spec.containers, request.container, &container_spec::name);
  const auto name = cat("container ", quote(request.container), " in pod ", quote(pod.spec.name));
  if (container == pod.spec.containers.end()) return fail("ContainerName: there is no " + name, fault::not_found);
  if (const auto run = choose_run(pod, container->index, request.previous)) return *run;
  if (request.previous) return fail("there is no previous terminated " + name, fault::malformed);
  const auto view = view_of(pod, *container, {});
  // It ended without ever starting. No record has run 0, so its log is empty.
  if (view.end) return journal::run_id{};
  return fail(cat(name, " is waiting to start: ", view.reason), fault::malformed);
}

}  // namespace

log_stream::log_stream(context& shared, journals& reader, log_request request, journal::run_id run)
    : shared_(&shared),
      journals_(&reader),
      request_(std::move(request)),
      run_(run),
      lines_(source_of(file_), 0),
      formatter_(request_.options, 0) {}

task<result<std::shared_ptr<log_stream>>> log_stream::open(context* shared, journals* reader, log_request request) {
  if (auto* self = shared->pods.find(request.uid); self != nullptr && !self->pod.spec.spooled) reader->read(*self);
  const auto fresh = co_await reader->tail(request.uid);
  const auto run = find_run(shared->pods.find(request.uid), request);
  if (!run) co_return std::unexpected(run.error());
  const std::shared_ptr<log_stream> stream(new log_stream(*shared, *reader, std::move(request), *run));
  const auto* self = shared->pods.find(stream->request_.uid);
  const bool stale = !fresh && !(is_over(self->pod, *run) && stream->complete());
  if (stale && !stream->request_.follow)
    co_return fail("the running job's log cannot be reached: " + fresh.error().message, fault::unavailable);
  co_await stream->seek();
  co_return stream;
}

task<> log_stream::seek() {
  file_ = os::open(shared_->disk.journal_path(request_.uid), O_RDONLY).value_or(os::file());
  finished_ = run_.run == 0;
  const auto size = file_.size();
  if (!request_.follow) end_ = size;
  if (!request_.follow) complete();
  auto start = first_data(file_);
  std::uint64_t offset = 0;
  if (request_.options.tail > 0 && !finished_) {
    journal::backward_reader earlier(source_of(file_), start, size);
    journal::tail_finder finder(request_.options.tail);
    for (auto turn = size; const auto line = earlier.next();) {
      const auto entry = journal::log_record(*line, run_);
      if (const auto found = entry ? finder.take(*entry) : std::nullopt) {
        start = earlier.offset();
        offset = *found;
        break;
      }
      if (earlier.offset() + turn_size > turn) continue;
      turn = earlier.offset();
      co_await os::yield();
    }
  }
  lines_ = journal::forward_reader(source_of(file_), start);
  formatter_ = journal::log_formatter(request_.options, offset);
}

bool log_stream::complete() {
  const auto* self = shared_->pods.find(request_.uid);
  if (self == nullptr) return true;
  if (!is_over(self->pod, run_)) return false;
  if (!awaited_) awaited_ = self->pod.progress.state.at;
  if (self->pod.spec.spooled && !self->fetched && !self->pod.progress.settled && self->journal_at < *awaited_)
    return false;
  if (const auto* end = ending_of(self->pod, run_)) known_end_ = *end;
  return true;
}

std::string log_stream::last_piece() {
  finished_ = true;
  std::string piece;
  if (known_end_) formatter_.finish(known_end_->log_size, known_end_->finished, piece);
  return piece;
}

task<std::optional<std::string>> log_stream::next() {
  if (finished_ || formatter_.full()) co_return std::nullopt;
  co_await os::yield();
  // Asked before reading, so that nothing can be written in between.
  const bool last_round = !request_.follow || complete();
  if (!file_) file_ = os::open(shared_->disk.journal_path(request_.uid), O_RDONLY).value_or(os::file());
  std::string piece;
  for (const auto turn = lines_.offset() + turn_size; piece.size() < piece_size && lines_.offset() < turn;) {
    const auto line = lines_.offset() < end_ ? lines_.next() : std::nullopt;
    if (!line && last_round) co_return piece + last_piece();
    if (!line && piece.empty()) {
      journals_->request_tail(request_.uid, 1s);
      co_await shared_->pods.wait_for_change(request_.uid, steady_now() + (shared_->tools.remote() ? 1s : 5s));
    }
    if (!line) break;
    if (const auto entry = journal::log_record(*line, run_)) formatter_.take(*entry, piece);
  }
  co_return piece;
}

}  // namespace interlink::pods
