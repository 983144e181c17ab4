#include "daemon/k8s_client/shared_reads.hpp"

namespace interlink::k8s_client {

task<result<json::value>> shared_reads::get(client* api, std::string path, instant needed_since) {
  const auto now = steady_now();
  forget_old(now);
  const auto found = by_path_.find(path);
  if (found != by_path_.end() && found->second->began > needed_since) {
    const auto earlier = found->second;
    while (!earlier->has_ended) co_await earlier->ended.wait_until();
    co_return earlier->outcome;
  }

  const auto read = std::make_shared<shared_read>();
  read->began = now;
  if (found != by_path_.end() || by_path_.size() < max_reads) by_path_[path] = read;
  const io::on_exit leave([this, &path, &read] { end(path, *read); });
  read->outcome = co_await api->get(path);
  co_return read->outcome;
}

void shared_reads::end(const std::string& path, shared_read& read) {
  read.has_ended = true;
  read.ended.notify_all();
  const auto latest = by_path_.find(path);
  if (latest == by_path_.end() || latest->second.get() != &read) return;

  // One failure must not fail every pod that waits.
  const bool is_missing = !read.outcome && read.outcome.error().kind == fault::not_found;
  const bool is_small = read.outcome && to_text(*read.outcome).size() <= max_kept_bytes;
  if (!is_missing && !is_small) by_path_.erase(latest);
}

void shared_reads::forget_old(instant now) {
  std::erase_if(by_path_, [now](const auto& each) { return now > each.second->began + max_age; });
}

}  // namespace interlink::k8s_client
