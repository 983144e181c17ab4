#include "common/io/watch.hpp"

#include <sys/inotify.h>

#include <cstring>
#include <set>

#include "common/io/stream.hpp"

namespace interlink::io {
namespace {

task<> relay_changes(stream events, std::function<void(std::string_view)> on_change) {
  for (;;) {
    const auto bytes = co_await events.read();
    if (bytes.empty()) co_return;
    std::set<std::string_view> names;
    for (std::size_t at = 0; at + sizeof(inotify_event) <= bytes.size();) {
      std::uint32_t length = 0;
      std::memcpy(&length, bytes.data() + at + offsetof(inotify_event, len), sizeof length);
      at += sizeof(inotify_event);
      names.insert(length > 0 ? bytes.data() + at : "");
      at += length;
    }
    for (const auto name : names) isolate_call(name, [&] { on_change(name); });
    // A busy journal gets many small writes, and this pause coalesces their events.
    co_await sleep_for(2ms);
  }
}

}  // namespace

result<> watch_directory(task_group& tasks, const std::string& directory,
                         std::function<void(std::string_view)> on_change) {
  file events(inotify_init1(IN_CLOEXEC));
  if (!events || inotify_add_watch(events.get(), directory.c_str(), IN_MODIFY) < 0)
    return system_failure("watch", directory);
  tasks.spawn("watching " + directory, relay_changes(stream(std::move(events)), std::move(on_change)));
  return {};
}

}  // namespace interlink::io
