#include "daemon/jobs/store/data_directory.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>

#include "common/io/lock.hpp"
#include "common/io/system.hpp"
#include "common/util/log.hpp"
#include "common/util/metrics.hpp"
#include "common/util/stored.hpp"
#include "daemon/jobs/store/python_plugin.hpp"

namespace interlink::store {
namespace {

constexpr int directory_version = 1;
constexpr std::size_t max_record_size = 16 << 20;
/// Past this, a record is rewritten with only its last progress.
constexpr std::size_t compact_size = 64 << 10;
/// For more paths than this, one flush of the file system costs less than one for each.
constexpr std::size_t max_single_flushes = 24;

/// The content of access-points.json.
struct stored_schedds {
  static constexpr int newest_version = 1;
  int version = newest_version;
  string_map schedds;
};
BOOST_DESCRIBE_STRUCT(stored_schedds, (), (version, schedds))

result<> flush_paths(strings paths, int any_file) {
  std::ranges::sort(paths);
  paths.erase(std::ranges::unique(paths).begin(), paths.end());
  if (paths.size() > max_single_flushes) {
    if (syncfs(any_file) != 0) return io::system_failure("flush", "the data directory");
    return {};
  }
  for (const auto& path : paths) {
    // A later change of the same batch may have erased it.
    if (auto flushed = io::sync(path); !flushed && flushed.error().kind != fault::not_found) return flushed;
  }
  return {};
}

/// The room that a streamed journal has been given beyond its end.
void free_preallocation(const std::string& path) {
  if (const auto file = io::open(path, O_WRONLY))
    std::ignore = ftruncate(file->get(), static_cast<off_t>(file->size()));
}

result<> append_progress(const std::string& path, const std::string& line) {
  const auto file = io::open(path, O_WRONLY | O_APPEND);
  if (!file) return std::unexpected(file.error());
  if (file->size() < compact_size) return file->write(line) ? result<>() : io::system_failure("write", path);
  return io::read_file(path, max_record_size).and_then([&](const std::string& old) {
    return io::replace_file(path, old.substr(0, old.find('\n', 1)) + line);
  });
}

/// An exception fails this change alone, and not the others of its batch.
result<> outcome_of_change(const std::function<result<>()>& work) {
  try {
    return work();
  } catch (const std::exception& bug) {
    return fail(cat("internal error: ", bug.what()));
  }
}

}  // namespace

/// Work that waits for the helper thread, and then its outcome.
struct data_directory::change {
  std::function<result<>()> work;
  strings to_flush;
  result<> outcome;
  bool is_done = false;
  io::auto_reset_event done;
};

task<result<std::unique_ptr<data_directory>>> data_directory::open(std::string root, duration lock_timeout) {
  std::unique_ptr<data_directory> opened(new data_directory(std::move(root)));
  const auto& top = opened->root_;
  for (const auto name :
       std::to_array<std::string_view>({"pods", "journals", "deleted", "virtual-nodes", plan::blank_outbox})) {
    if (const auto made = io::make_directories(cat(top, "/", name)); !made) co_return std::unexpected(made.error());
  }
  // A shared directory such as /tmp, or a volume that is another user's, keeps its mode. Ours inside it are private.
  if (struct stat status{}; stat(top.c_str(), &status) == 0 && (status.st_mode & S_ISVTX) == 0)
    chmod(top.c_str(), 0700);
  auto lock = co_await io::lock_file(top + "/lock", steady_now() + lock_timeout);
  if (!lock && lock.error().kind == fault::unavailable)
    co_return fail("another daemon is using the data directory " + top, fault::conflict);
  if (!lock) co_return std::unexpected(lock.error());
  opened->lock_ = std::move(*lock);
  co_return opened->read_instance()
      .and_then([&] { return io::write_file(cat(top, "/", plan::blank_journal), ""); })
      .and_then([&] { return io::write_file(cat(top, "/", plan::blank_checkpoint), ""); })
      .transform([&] { return std::move(opened); });
}

result<> data_directory::read_instance() {
  const auto path = root_ + "/instance.json";
  if (!io::exists(path)) {
    // Under a new id the stored pods' jobs would be nobody's.
    const auto stored = io::read_directory(root_ + "/pods");
    if (!stored) return std::unexpected(stored.error());
    if (!stored->empty()) return fail(path + " is missing; its id is the InterlinkInstance of the jobs");
    const auto made =
        io::replace_file(path, cat(R"({"version":)", directory_version, R"(,"id":")", io::random_hex(16), "\"}\n"));
    if (!made) return made;
  }
  return instance_of(root_).transform([this](std::string id) { instance_ = std::move(id); });
}

result<std::string> data_directory::instance_of(const std::string& root) {
  const auto path = root + "/instance.json";
  auto text = io::read_file(path);
  if (!text) return text;
  auto id = parse_json(*text).and_then([](const json::value& document) {
    return try_parse([&] {
      const field top(document, "");
      if (top["version"].number(0) != directory_version)
        top["version"].refuse(cat("this release reads format ", directory_version));
      if (!is_word(top["id"].text(), "")) top["id"].refuse("must be letters and digits");
      return top["id"].text();
    });
  });
  if (!id) return fail(cat(path, ": ", id.error().message));
  return id;
}

result<> data_directory::load_pod(const std::string& uid, const std::function<void(jobs::record)>& take) {
  const auto text = io::read_file(record_path(uid), max_record_size);
  // The record would be erased, over what may be a passing fault.
  struct stat status{};
  const bool is_no_directory = stat(pod_directory(uid).c_str(), &status) == 0 && !S_ISDIR(status.st_mode);
  if (!text && text.error().kind != fault::not_found && !is_no_directory) return std::unexpected(text.error());
  auto found = text.and_then(jobs::read_record);
  if (found && found->spec.uid == uid) {
    take(std::move(*found));
    return {};
  }
  if (!found && found.error().kind == fault::newer_format)
    return fail(cat(record_path(uid), ": ", found.error().message));
  log::error("pod ", uid, ": its record is damaged or was never finished (",
             found ? "it is another pod's" : found.error().message,
             "); the pod counts as failed unless its job is in the queue");
  damaged_.push_back(uid);
  (void)io::remove_tree(pod_directory(uid));
  return {};
}

result<> data_directory::write_record(const std::string& uid, const std::string& lines) const {
  return io::make_directories(pod_directory(uid)).and_then([&] { return io::write_file(record_path(uid), lines); });
}

result<> data_directory::load(const std::function<void(jobs::record)>& take) {
  const auto stored = io::read_directory(root_ + "/pods");
  if (!stored) return std::unexpected(stored.error());
  for (const auto& uid : *stored) {
    if (auto loaded = load_pod(uid, take); !loaded) return loaded;
  }
  const auto is_stored = [&](const std::string& uid) {
    return std::ranges::binary_search(*stored, uid) && !is_damaged(uid);
  };
  for (const auto& uid : io::list_directory(journal_directory())) {
    if (!is_stored(uid)) (void)io::remove_tree(journal_path(uid));
  }
  for (auto& pod : find_python_jobs(root_)) {
    if (io::exists(pod_directory(pod.spec.uid))) continue;
    const auto written = write_record(pod.spec.uid, to_line(pod.spec) + to_line(pod.progress));
    if (!written) return written;
    log::info("pod ", pod.spec.uid, ": adopted job ", pod.progress.job, " of the Python plugin");
    take(std::move(pod));
  }
  return {};
}

result<std::vector<data_directory::deletion>> data_directory::load_deletions() const {
  auto marks = io::read_directory(root_ + "/deleted");
  if (!marks) return std::unexpected(marks.error());
  std::vector<deletion> all;
  for (auto& uid : *marks) {
    const auto time = io::modified_at(cat(root_, "/deleted/", uid));
    all.push_back({std::move(uid), time});
  }
  std::ranges::sort(all, {}, &deletion::time);
  return all;
}

result<string_map> data_directory::load_schedds() const {
  const auto text = io::read_file(schedds_path());
  if (!text && text.error().kind == fault::not_found) return string_map();
  if (!text) return std::unexpected(text.error());
  auto found = stored::decode_versioned<stored_schedds>(*text, stored_schedds::newest_version);
  if (!found) return fail(cat(schedds_path(), ": ", found.error().message));
  return std::move(found->schedds);
}

result<> data_directory::save_schedds(string_map schedds) const {
  return io::replace_file(schedds_path(), stored::encode(stored_schedds{.schedds = std::move(schedds)}) + "\n");
}

void data_directory::add_virtual_node(const std::string& name) {
  queue([path = cat(root_, "/virtual-nodes/", name)] { return io::write_file(path, ""); });
}

task<> data_directory::poll_free_space() {
  static constexpr metrics::family free_bytes{"interlink_data_disk_free_bytes",
                                              "The room on the data directory's disk."};
  static constexpr metrics::family size_bytes{"interlink_data_disk_size_bytes",
                                              "The size of the data directory's disk."};
  for (;; co_await io::sleep_for(error_message_.empty() ? 1s : 5s)) {
    result<> room;
    std::optional<disk_usage> disk;
    co_await io::offload([&] {
      reserve_.adjust();
      room = reserve_.status();
      disk = usage_of_disk(root_);
    });
    if (disk) {
      metrics::gauge(free_bytes) = disk->free_bytes;
      metrics::gauge(size_bytes) = disk->size_bytes;
    }
    if (!room && error_message_.empty()) log::error(room.error().message, "; new pods are refused until it has room");
    if (room && !error_message_.empty()) log::info("the disk of the data directory has room again");
    error_message_ = room ? "" : room.error().message;
  }
}

void data_directory::release_reserve() {
  queue([this] {
    reserve_.give_back();
    return result<>();
  });
}

task<result<>> data_directory::add(std::string uid, std::string spec_line, std::string plan, instant deadline) {
  strings paths{plan_path(uid), record_path(uid), pod_directory(uid), root_ + "/pods"};
  auto work = [this, uid = std::move(uid), spec_line = std::move(spec_line), plan = std::move(plan)] {
    if (!reserve_.status()) reserve_.adjust();
    auto done = reserve_.status();
    if (done) done = io::make_directories(pod_directory(uid));
    if (done) done = io::write_file(plan_path(uid), plan);
    if (done) done = io::write_file(record_path(uid), spec_line);
    return done;
  };
  return wait_for_add(queue(std::move(work), std::move(paths)), deadline);
}

task<result<>> data_directory::wait_for_add(std::shared_ptr<change> queued, instant deadline) {
  ++adds_under_way_;
  const io::on_exit leave([this] { --adds_under_way_; });
  co_return co_await wait_for(std::move(queued), deadline);
}

task<result<>> data_directory::mark_deleted(std::string uid, bool submitting, instant deadline) {
  // The mark is an empty file, which a disk without free blocks can still take.
  auto work = [this, uid = std::move(uid), submitting] {
    const auto mark = cat(root_, "/deleted/", uid);
    auto marked = io::write_file(mark, "");
    const bool is_emptied = submitting && io::replace_file(plan_path(uid), "");
    if (!is_emptied) unlink(plan_path(uid).c_str());
    return marked ? marked : io::write_file(mark, "");
  };
  return wait_for(queue(std::move(work), {root_ + "/deleted"}), deadline);
}

task<result<std::string>> data_directory::read_plan(std::string uid) const {
  result<std::string> text;
  co_await io::offload_reading([&] { text = io::read_file(plan_path(uid), plan::max_bytes); });
  co_return text;
}

// In two changes, so that many plans share the flush between them.
task<result<>> data_directory::replace_plan(std::string uid, std::string plan) {
  const auto path = plan_path(uid);
  const auto draft = path + ".draft";
  auto write_draft = [draft, plan = std::move(plan)] { return io::write_file(draft, plan); };
  const strings to_flush{draft};
  const auto drafted = co_await wait_for(queue(std::move(write_draft), to_flush));

  auto finish = [path, draft, drafted] {
    struct stat status{};
    const bool is_erased = stat(path.c_str(), &status) == 0 ? status.st_size == 0 : errno == ENOENT;
    auto done = drafted;
    if (done && !is_erased && rename(draft.c_str(), path.c_str()) != 0) done = io::system_failure("replace", path);
    unlink(draft.c_str());
    return done;
  };
  co_return co_await wait_for(queue(std::move(finish)));
}

void data_directory::add_recovered(const jobs::record& pod) {
  auto lines = to_line(pod.spec) + to_line(pod.progress);
  queue([this, uid = pod.spec.uid, lines = std::move(lines)] { return write_record(uid, lines); });
}

task<result<>> data_directory::save(const jobs::record& pod, bool durably) {
  const auto& uid = pod.spec.uid;
  auto work = [this, uid, line = to_line(pod.progress), settled = pod.progress.settled] {
    if (settled) unlink(plan_path(uid).c_str());
    if (settled) free_preallocation(journal_path(uid));
    auto saved = append_progress(record_path(uid), line);
    const bool lacks_room = !saved && (errno == ENOSPC || errno == EDQUOT);
    if (lacks_room) reserve_.give_back();
    return lacks_room ? append_progress(record_path(uid), line) : saved;
  };
  return wait_for(queue(std::move(work), durably ? strings{record_path(uid)} : strings{}));
}

void data_directory::erase(const jobs::pod_spec& spec) {
  auto paths = python_files(root_, spec.adopted_from);
  paths.insert(paths.end(), {journal_path(spec.uid), pod_directory(spec.uid)});
  queue([paths = std::move(paths)] {
    for (const auto& path : paths) (void)io::remove_tree(path);
    return result<>();
  });
}

void data_directory::forget_deletion(const std::string& uid) {
  queue([path = cat(root_, "/deleted/", uid)] { return io::remove_tree(path); });
}

std::shared_ptr<data_directory::change> data_directory::queue(std::function<result<>()> work, strings to_flush) {
  pending_.push_back(std::make_shared<change>(std::move(work), std::move(to_flush)));
  if (!std::exchange(applying_, true)) tasks_.supervise("the data directory", [this] { return apply_changes(); });
  return pending_.back();
}

task<result<>> data_directory::wait_for(std::shared_ptr<change> queued, instant deadline) {
  co_await queued->done.wait_until(deadline);
  if (!queued->is_done) co_return fail("the disk of the data directory does not answer", fault::unavailable);
  co_return queued->outcome;
}

task<> data_directory::apply_changes() {
  while (!pending_.empty()) {
    const auto batch = std::exchange(pending_, {});
    co_await io::offload([&batch, this] {
      strings paths;
      for (const auto& each : batch) {
        each->outcome = outcome_of_change(std::exchange(each->work, {}));
        if (each->outcome) paths.insert(paths.end(), each->to_flush.begin(), each->to_flush.end());
      }
      const auto flushed = flush_paths(std::move(paths), lock_.get());
      for (const auto& each : batch) {
        if (each->outcome && !each->to_flush.empty()) each->outcome = flushed;
      }
    });
    for (const auto& each : batch) each->is_done = true;
    for (const auto& each : batch) {
      each->done.notify();
      co_await io::yield();
    }
  }
  applying_ = false;
}

}  // namespace interlink::store
