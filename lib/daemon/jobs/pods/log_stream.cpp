#include "daemon/jobs/pods/log_stream.hpp"

#include <fcntl.h>

#include "daemon/jobs/pods/status.hpp"

namespace interlink::pods {
namespace {

constexpr std::size_t chunk_size = 32 << 10;
/// How much of the journal is read before other readers get a turn.
constexpr std::uint64_t turn_size = 512 << 10;

result<journal::run_id> find_run(const entry* self, const log_request& request) {
  if (self == nullptr) return fail(cat("PodUID: there is no pod ", quote(request.uid)), fault::not_found);
  const auto& pod = self->pod();
  if (pod.spec.recovered)
    return fail("the data directory had no record of this pod, so its logs are lost", fault::not_found);
  if (!jobs::has_journal(pod))
    return fail("the Python plugin submitted this pod's job, and kept no logs for it", fault::not_found);
  const auto* const container = pod.find_container(request.container);
  const auto name = cat("container ", quote(request.container), " in pod ", quote(pod.spec.name));
  if (container == nullptr) return fail("ContainerName: there is no " + name, fault::not_found);
  if (const auto run = choose_run(pod, container->index, request.previous)) return *run;
  if (request.previous) return fail("there is no previous terminated " + name, fault::malformed);

  const auto whole = status_of(self->fsm, {.now = wall_now()});
  if (whole.presumed)
    return fail("the running job's log cannot be reached; it comes at the job's end", fault::unavailable);
  const auto& list = container->role == k8s::container_role::ephemeral ? whole.ephemeral_containers : whole.containers;
  const auto& status = *std::ranges::find(list, container->name, [](const auto& each) { return each.spec.name; });
  // It ended without ever starting. No record has run 0, so its log is empty.
  if (status.end) return journal::run_id{};
  return fail(cat(name, " is waiting to start: ", status.reason), fault::malformed);
}

}  // namespace

log_stream::log_stream(std::string path, table& pods, journals::receiver& journals, log_request request,
                       journal::run_id run)
    : path_(std::move(path)),
      pods_(&pods),
      journals_(&journals),
      request_(std::move(request)),
      run_(run),
      lines_(journals::source_of(file_), 0),
      formatter_(request_.options, 0),
      finished_(run.run == 0) {}

task<result<std::shared_ptr<log_stream>>> log_stream::open(store::data_directory* disk, table* pods,
                                                           journals::receiver* journals, log_request request) {
  const auto fresh = co_await journals->refresh(request.uid);
  const auto run = find_run(pods->find(request.uid), request);
  if (!run) co_return std::unexpected(run.error());
  const bool follows = request.follow;
  auto path = disk->journal_path(request.uid);
  const std::shared_ptr<log_stream> stream(new log_stream(std::move(path), *pods, *journals, std::move(request), *run));
  const bool is_whole = !follows && stream->complete();
  if (!fresh && !follows && !is_whole)
    co_return fail("the running job's log cannot be reached: " + fresh.error().message, fault::unavailable);

  result<> found;
  co_await io::offload_reading([&] { found = stream->seek(); });
  if (!found) co_return fail(found.error().message, fault::unavailable);
  co_return stream;
}

result<> log_stream::open_file() {
  if (file_) return {};
  auto opened = io::open(path_, O_RDONLY);
  if (opened) file_ = std::move(*opened);
  // A run may have yet to write its first line.
  if (!opened && opened.error().kind != fault::not_found) return std::unexpected(opened.error());
  return {};
}

result<> log_stream::seek() {
  if (auto opened = open_file(); !opened) return opened;
  const auto size = file_.size();
  if (!request_.follow) end_ = size;
  auto start = journals::first_data(file_);
  std::uint64_t offset = 0;
  if ((request_.options.tail > 0 || request_.from_the_end) && !finished_) {
    journal::backward_reader earlier(journals::source_of(file_), start, size);
    journal::tail_finder finder(request_.options.tail);
    while (const auto line = earlier.next()) {
      const auto entry = journal::log_record(*line, run_);
      if (!entry) continue;
      const auto found = request_.from_the_end ? entry->offset + entry->payload.size() : finder.take(*entry);
      if (!found) continue;
      start = earlier.offset();
      offset = *found;
      break;
    }
  }
  lines_ = journal::forward_reader(journals::source_of(file_), start);
  formatter_ = journal::log_formatter(request_.options, offset);
  return {};
}

bool log_stream::complete() {
  const auto* self = pods_->find(request_.uid);
  if (self == nullptr) return true;
  if (!is_over(self->fsm, run_)) return false;
  if (!awaited_) awaited_ = self->pod().progress.state.at;
  if (!journals_->has_reached(self->fsm, *awaited_)) return false;
  if (const auto* end = termination_of(self->pod(), run_)) known_end_ = *end;
  return true;
}

std::string log_stream::last_chunk() {
  finished_ = true;
  std::string chunk;
  if (known_end_) formatter_.finish(known_end_->log_size, known_end_->finished, chunk);
  return chunk;
}

bool log_stream::read_on(std::string& chunk) {
  (void)open_file();
  for (const auto turn = lines_.offset() + turn_size; chunk.size() < chunk_size && lines_.offset() < turn;) {
    const auto line = lines_.offset() < end_ ? lines_.next() : std::nullopt;
    if (!line) return false;
    if (const auto entry = journal::log_record(*line, run_)) formatter_.take(*entry, chunk);
  }
  return true;
}

task<std::optional<std::string>> log_stream::next() {
  if (finished_ || formatter_.full()) co_return std::nullopt;
  // Asked before reading, so that nothing can be written in between.
  const bool last_round = !request_.follow || complete();
  const auto* before = pods_->find(request_.uid);
  const auto touches = before != nullptr ? before->touches : 0;
  std::string chunk;
  bool has_more = false;
  co_await io::offload_reading([&] { has_more = read_on(chunk); });
  if (!has_more && last_round) co_return chunk + last_chunk();

  const auto* self = pods_->find(request_.uid);
  const bool is_silent = !has_more && chunk.empty() && self != nullptr && self->touches == touches;
  if (is_silent) {
    const auto pause = self->pod().is_spooled() ? 1s : 5s;
    journals_->request_refresh(request_.uid, 1s);
    co_await pods_->wait_for_change(request_.uid, steady_now() + pause);
  }
  co_return chunk;
}

}  // namespace interlink::pods
