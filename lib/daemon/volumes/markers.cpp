#include "daemon/volumes/markers.hpp"

#include "common/io/files.hpp"

namespace interlink::volumes {

std::string marker_store::key_of(std::string_view class_uid, std::string_view root) {
  return to_hex(stable_hash(cat(class_uid, root)));
}

task<result<std::string>> marker_store::find(std::string key) {
  // Shared, since the thread outlasts a task that is cancelled.
  const auto marker = std::make_shared<result<std::string>>();
  const std::function<void()> read = [marker, path = cat(directory_, "/", key)] { *marker = io::read_file(path); };
  co_await io::offload_reading(read);
  if (!*marker && marker->error().kind == fault::not_found) co_return std::string();
  co_return *marker;
}

task<result<>> marker_store::keep(std::string key, std::string marker) {
  const auto written = std::make_shared<result<>>();
  const std::function<void()> write = [written, directory = directory_, key, marker] {
    *written = io::make_directories(directory);
    if (*written) *written = io::replace_file(cat(directory, "/", key), marker);
  };
  co_await io::offload(write);
  co_return *written;
}

}  // namespace interlink::volumes
