#include "cli/pod_connection.hpp"

#include "cli/daemon_client.hpp"
#include "daemon/frontends/admin/admin_socket.hpp"

namespace interlink::cli {

task<result<pod_connection>> connect_to_pod(io::task_group* tasks, const config::settings* config, std::string name) {
  const daemon_client daemon(*config);
  const auto listed = co_await daemon.get_json("/pods");
  auto pod =
      listed.and_then(read_pod_views).and_then([&](const std::vector<pod_view>& pods) { return find_pod(pods, name); });
  if (!pod) co_return std::unexpected(pod.error());
  const auto streams = co_await links::call_admin_socket(tasks, config->data_directory, pod->uid);
  if (!streams) co_return std::unexpected(streams.error());
  co_return pod_connection{std::move(*pod), *streams};
}

}  // namespace interlink::cli
