#include "cli/list_each.hpp"

#include "common/http_client/url.hpp"
#include "daemon/k8s_client/watch.hpp"

namespace interlink::cli {

task<result<>> list_each(k8s_client::client* api, std::string group, std::string resource,
                         std::function<void(const field&)> take, std::string selector, std::string labels) {
  k8s_client::watcher listener{.resource = resource};
  listener.on_list_begin = [] {};
  listener.on_list_end = [](bool /*has_skipped*/) {};
  listener.on_object = [&take](const field& object, bool /*is_listed*/) { take(object); };
  const auto path = cat(group, "/", resource, "?fieldSelector=", http_client::escape(selector),
                        "&labelSelector=", http_client::escape(labels), "&");
  for (k8s_client::list_reader pages(listener);;) {
    const auto page = co_await api->get(path + pages.query());
    const auto version = pages.take(page);
    if (!version) co_return std::unexpected(version.error());
    if (!version->empty()) co_return result<>();
  }
}

}  // namespace interlink::cli
