#include "pods/store.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/log.hpp"
#include "condor/submit.hpp"
#include "os/lock.hpp"
#include "os/system.hpp"
#include "pods/adoption.hpp"

namespace interlink::pods {
namespace {

constexpr int folder_version = 1;
constexpr std::size_t max_record_size = 16 << 20;
/// Past this, a record is rewritten with only its last progress.
constexpr std::size_t compact_size = 64 << 10;
/// For more paths than this, one flush of the file system costs less than one for each.
constexpr std::size_t most_single_flushes = 24;
/// A daemon that is killed as it starts a tool leaves the lock with that child for a moment.
constexpr duration lock_patience = 3s;

result<> flush_paths(strings paths, int any_file) {
  std::ranges::sort(paths);
  paths.erase(std::ranges::unique(paths).begin(), paths.end());
  if (paths.size() > most_single_flushes) {
    if (syncfs(any_file) != 0) return os::system_failure("flush", "the data folder");
    return {};
  }
  for (const auto& path : paths) {
    // A later change of the same batch may have erased it.
    if (auto flushed = os::sync(path); !flushed && flushed.error().kind != fault::not_found) return flushed;
  }
  return {};
}

result<> append_progress(const std::string& path, const std::string& line) {
  const auto file = os::open(path, O_WRONLY | O_APPEND);
  if (!file) return std::unexpected(file.error());
  if (file->size() < compact_size) return file->write(line) ? result<>() : os::system_failure("write", path);
  return os::read_file(path, max_record_size).and_then([&](const std::string& old) {
    return os::replace_file(path, old.substr(0, old.find('\n', 1)) + line);
  });
}

}  // namespace

struct store::change {
  std::function<result<>()> work;
  strings to_flush;
  result<> outcome;
  os::bell done;
};

task<result<std::unique_ptr<store>>> store::open(std::string root) {
  std::unique_ptr<store> opened(new store(std::move(root)));
  const auto& top = opened->root_;
  for (const auto* name : {"/pods", "/journals", "/deleted", "/blank"}) {
    if (const auto made = os::make_folders(top + name); !made) co_return std::unexpected(made.error());
  }
  // A shared folder such as /tmp, or a volume that is another user's, keeps its mode. Ours inside it are private.
  if (struct stat status{}; stat(top.c_str(), &status) == 0 && (status.st_mode & S_ISVTX) == 0)
    chmod(top.c_str(), 0700);
  auto lock = co_await os::lock_file(top + "/lock", steady_now() + lock_patience);
  if (!lock && lock.error().kind == fault::unavailable)
    co_return fail("another daemon is using the data folder " + top);
  if (!lock) co_return std::unexpected(lock.error());
  opened->lock_ = std::move(*lock);
  co_return opened->read_instance()
      .and_then([&] { return os::write_file(cat(top, "/", condor::blank_journal), ""); })
      .transform([&] { return std::move(opened); });
}

result<> store::read_instance() {
  const auto path = root_ + "/instance.json";
  if (!os::exists(path)) {
    // Under a new id the stored pods' jobs would be nobody's.
    if (!os::list_folder(root_ + "/pods").empty())
      return fail(path + " is missing; its id is the InterlinkInstance of the jobs");
    const auto made =
        os::replace_file(path, cat(R"({"version":)", folder_version, R"(,"id":")", os::random_hex(16), "\"}\n"));
    if (!made) return made;
  }
  const auto id = os::read_file(path)
                      .and_then([](const std::string& text) { return parse_json(text); })
                      .and_then([](const json::value& document) {
                        return reading([&] {
                          const field top(document, "");
                          if (top["version"].number(0) != folder_version)
                            top["version"].refuse(cat("this release reads format ", folder_version));
                          if (!is_word(top["id"].text(), "")) top["id"].refuse("must be letters and digits");
                          return top["id"].text();
                        });
                      });
  if (!id) return fail(cat(path, ": ", id.error().message));
  instance_ = *id;
  return {};
}

result<> store::load_pod(const std::string& uid, const std::function<void(record)>& take) {
  const auto text = os::read_file(record_path(uid), max_record_size);
  // Its job would be removed as an orphan, over what may be a passing fault.
  if (!text && text.error().kind != fault::not_found && os::is_folder(pod_folder(uid)))
    return std::unexpected(text.error());
  auto found = text.and_then(read_record);
  if (found && found->spec.uid == uid) {
    take(std::move(*found));
    return {};
  }
  if (!found && found.error().kind == fault::refused) return fail(cat(record_path(uid), ": ", found.error().message));
  log::error("pod ", uid, ": its record is damaged or was never finished (",
             found ? "it is another pod's" : found.error().message,
             "); the pod counts as failed and any job of its is removed");
  damaged_.push_back(uid);
  (void)os::remove_tree(pod_folder(uid));
  return {};
}

result<> store::load(const std::function<void(record)>& take) {
  const auto stored = os::list_folder(root_ + "/pods");
  for (const auto& uid : stored) {
    if (auto loaded = load_pod(uid, take); !loaded) return loaded;
  }
  for (const auto& uid : os::list_folder(journal_folder())) {
    if (!os::exists(pod_folder(uid))) (void)os::remove_tree(journal_path(uid));
  }
  for (auto& pod : find_python_jobs(root_)) {
    if (os::exists(pod_folder(pod.spec.uid))) continue;
    const auto written = os::make_folders(pod_folder(pod.spec.uid)).and_then([&] {
      return os::write_file(record_path(pod.spec.uid), to_line(pod.spec) + to_line(pod.progress));
    });
    if (!written) return written;
    log::info("pod ", pod.spec.uid, ": adopted job ", pod.progress.job, " of the Python plugin");
    take(std::move(pod));
  }
  return {};
}

std::vector<store::deletion> store::load_deletions() const {
  std::vector<deletion> all;
  for (auto& uid : os::list_folder(root_ + "/deleted")) {
    const auto time = os::modified_at(cat(root_, "/deleted/", uid));
    all.push_back({std::move(uid), time});
  }
  std::ranges::sort(all, {}, &deletion::time);
  return all;
}

task<result<>> store::add(std::string uid, std::string spec_line, std::string plan) {
  strings paths{plan_path(uid), record_path(uid), pod_folder(uid), root_ + "/pods"};
  return wait_for(queue(
      [this, uid = std::move(uid), spec_line = std::move(spec_line), plan = std::move(plan)] {
        return os::make_folders(pod_folder(uid))
            .and_then([&] { return os::write_file(plan_path(uid), plan); })
            .and_then([&] { return os::write_file(record_path(uid), spec_line); });
      },
      std::move(paths)));
}

task<result<>> store::mark_deleted(std::string uid, bool submitting) {
  // The mark is an empty file, which a disk without free blocks can still take.
  return wait_for(queue(
      [this, uid = std::move(uid), submitting] {
        auto marked = os::write_file(cat(root_, "/deleted/", uid), "");
        if (!submitting || !os::replace_file(plan_path(uid), "")) unlink(plan_path(uid).c_str());
        return marked ? marked : os::write_file(cat(root_, "/deleted/", uid), "");
      },
      {root_ + "/deleted"}));
}

task<result<>> store::save(std::string uid, std::string progress_line, bool drop_plan) {
  return wait_for(queue([this, uid = std::move(uid), line = std::move(progress_line), drop_plan] {
    if (drop_plan) unlink(plan_path(uid).c_str());
    return append_progress(record_path(uid), line);
  }));
}

void store::erase(const pod_spec& spec) {
  auto paths = python_files(root_, spec.adopted_from);
  paths.insert(paths.end(), {journal_path(spec.uid), pod_folder(spec.uid)});
  queue([paths = std::move(paths)] {
    for (const auto& path : paths) (void)os::remove_tree(path);
    return result<>();
  });
}

void store::forget_deletion(const std::string& uid) {
  queue([path = cat(root_, "/deleted/", uid)] { return os::remove_tree(path); });
}

std::shared_ptr<store::change> store::queue(std::function<result<>()> work, strings to_flush) {
  pending_.push_back(std::make_shared<change>(std::move(work), std::move(to_flush)));
  if (!std::exchange(applying_, true)) os::spawn(apply_changes());
  return pending_.back();
}

task<result<>> store::wait_for(std::shared_ptr<change> queued) {
  co_await queued->done.wait_until();
  co_return queued->outcome;
}

task<> store::apply_changes() {
  while (!pending_.empty()) {
    const auto batch = std::exchange(pending_, {});
    co_await os::offload([&batch, this] {
      strings paths;
      for (const auto& each : batch) {
        each->outcome = std::exchange(each->work, {})();
        if (each->outcome) paths.insert(paths.end(), each->to_flush.begin(), each->to_flush.end());
      }
      const auto flushed = flush_paths(std::move(paths), lock_.get());
      for (const auto& each : batch) {
        if (each->outcome && !each->to_flush.empty()) each->outcome = flushed;
      }
    });
    for (const auto& each : batch) {
      each->done.ring();
      co_await os::yield();
    }
  }
  applying_ = false;
}

}  // namespace interlink::pods
