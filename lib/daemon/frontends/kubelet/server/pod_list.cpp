#include "daemon/frontends/kubelet/server/pod_list.hpp"

#include "common/http_client/url.hpp"
#include "daemon/k8s_client/watch.hpp"

namespace interlink::kubelet {
namespace {

/// The text of one PodList, in pieces.
class pod_list_writer {
 public:
  pod_list_writer(k8s_client::client& api, const std::string& node)
      : api_(&api), path_(cat("/api/v1/pods?fieldSelector=", http_client::escape("spec.nodeName=" + node), "&")) {
    listener_.on_list_begin = [this] { text_ = R"({"kind":"PodList","apiVersion":"v1","metadata":{},"items":[)"; };
    listener_.on_object = [this](const field& pod, bool /*is_listed*/) {
      text_ += cat(std::exchange(separator_, ","), to_text(pod.value()));
    };
    listener_.on_list_end = [this](bool /*has_skipped*/) { text_ += "]}"; };
  }
  pod_list_writer(const pod_list_writer&) = delete;
  pod_list_writer& operator=(const pod_list_writer&) = delete;
  ~pod_list_writer() = default;

  task<result<std::string>> next_page() {
    const auto page = co_await api_->get(path_ + pages_.query());
    const auto version = pages_.take(page);
    has_ended_ = !version || !version->empty();
    if (!version) co_return std::unexpected(version.error());
    co_return std::exchange(text_, {});
  }

  task<std::optional<std::string>> next_chunk() {
    if (has_ended_) co_return std::nullopt;
    auto text = co_await next_page();
    if (!text) co_return std::nullopt;
    co_return std::move(*text);
  }

 private:
  k8s_client::client* api_;
  std::string path_;
  k8s_client::watcher listener_{.resource = "pods"};
  k8s_client::list_reader pages_{listener_};
  std::string text_;  // of the current page
  std::string_view separator_;
  bool has_ended_ = false;
};

}  // namespace

task<result<http::reply>> stream_pod_list(k8s_client::client* api, std::string node) {
  const auto writer = std::make_shared<pod_list_writer>(*api, node);
  auto first = co_await writer->next_page();
  if (!first) co_return fail("cannot list the node's pods: " + first.error().message, fault::unavailable);
  http::reply streamed{.body = std::move(*first)};
  streamed.more = [writer] { return writer->next_chunk(); };
  co_return streamed;
}

}  // namespace interlink::kubelet
