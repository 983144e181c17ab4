#include "cli/commands.hpp"
#include "cli/daemon_client.hpp"
#include "cli/pod_view.hpp"
#include "cli/terminal.hpp"

namespace interlink::cli {
namespace {

/// A name can stand for two pods, if the delete of the first was lost and another has taken its place.
result<pod_view> find_pod(const std::vector<pod_view>& pods, const std::string& name) {
  std::vector<pod_view> found;
  strings uids;
  for (const auto& pod : pods) {
    if (pod.uid != name && cat(pod.space, "/", pod.name) != name) continue;
    found.push_back(pod);
    uids.push_back(pod.uid);
  }
  if (found.empty()) return fail(cat("there is no pod ", quote(name), "; name one as NAMESPACE/NAME or by its UID"));
  if (found.size() > 1) return fail(cat(quote(name), " is several pods; name one by its UID: ", join(uids, ", ")));
  return found.front();
}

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

int delete_pods(const config::settings& site, const delete_options& options) {
  if (options.pods.empty() && !options.unasked) return complain("name the pods to delete, or give --unasked");
  const daemon_client daemon(site);
  const auto chosen =
      os::run(daemon.get_json("/pods")).and_then(read_pod_views).and_then([&](std::vector<pod_view> pods) {
        return choose_pods(std::move(pods), options);
      });
  if (!chosen) return complain(chosen.error().message);
  for (const auto& pod : *chosen) {
    const json::object body{{"metadata", json::object{{"uid", pod.uid}}}};
    const auto deleted = os::run(daemon.call({.method = "POST", .target = "/delete", .body = to_text(body)}));
    if (!deleted) return complain(deleted.error().message);
    print(cat("deleted ", pod.space, "/", pod.name, " (", pod.uid, ")\n"));
  }
  return 0;
}

}  // namespace interlink::cli
