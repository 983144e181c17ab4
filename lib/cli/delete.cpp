#include "cli/commands.hpp"
#include "cli/daemon_client.hpp"
#include "cli/pod_view.hpp"
#include "cli/terminal.hpp"

namespace interlink::cli {
namespace {

result<std::vector<pod_view>> choose_pods(std::vector<pod_view> pods, const delete_options& options) {
  if (options.unasked) {
    std::erase_if(pods, [](const pod_view& pod) { return pod.unasked_seconds == 0; });
    return pods;
  }
  std::vector<pod_view> chosen;
  for (const auto& name : options.pods) {
    auto pod = find_pod(pods, name);
    if (!pod) return std::unexpected(pod.error());
    chosen.push_back(std::move(*pod));
  }
  return chosen;
}

}  // namespace

int delete_pods(const config::settings& config, const delete_options& options) {
  if (options.pods.empty() && !options.unasked) return report_failure("name the pods to delete, or give --unasked");
  const daemon_client daemon(config);
  const auto chosen =
      io::run(daemon.get_json("/pods")).and_then(read_pod_views).and_then([&](std::vector<pod_view> pods) {
        return choose_pods(std::move(pods), options);
      });
  if (!chosen) return report_failure(chosen.error().message);
  for (const auto& pod : *chosen) {
    const json::object body{{"metadata", json::object{{"uid", pod.uid}}}};
    const auto deleted = io::run(daemon.call({.method = "POST", .target = "/pods/delete", .body = to_text(body)}));
    if (!deleted) return report_failure(deleted.error().message);
    print(cat("deleted ", pod.namespace_name, "/", pod.name, " (", pod.uid, ")\n"));
  }
  return 0;
}

}  // namespace interlink::cli
