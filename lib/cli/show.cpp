#include "cli/commands.hpp"
#include "cli/daemon_client.hpp"
#include "cli/inventory_view.hpp"
#include "cli/pod_view.hpp"
#include "cli/terminal.hpp"
#include "cli/workspace.hpp"
#include "daemon/htcondor/tools/clients.hpp"
#include "daemon/htcondor/capacity/collector.hpp"

namespace interlink::cli {
namespace {

task<result<json::value>> inventory_from_collector(const config::settings* site) {
  const auto folder = workspace::make();
  if (!folder) co_return std::unexpected(folder.error());
  condor::clients tools(*site, folder->path());
  node::collector source([](std::string_view /*job*/) { return false; });
  auto found = co_await source.look(tools.for_collectors(), site->inventory);
  if (!found) co_return std::unexpected(found.error());
  auto pool = std::make_shared<const node::snapshot>(std::move(*found));
  co_return parse_json(co_await node::write_inventory(std::move(pool), {}));
}

int print_or_complain(const result<std::string>& text) {
  if (!text) return complain(text.error().message);
  print(*text);
  return 0;
}

std::string json_line(const json::value& value) { return to_text(value) + "\n"; }

}  // namespace

int list_pods(const config::settings& site, bool as_json) {
  const daemon_client daemon(site);
  const auto answer = os::run(daemon.get_json("/pods"));
  return print_or_complain(as_json ? answer.transform(json_line)
                                   : answer.and_then(read_pod_views).transform(pods_table));
}

int show_inventory(const config::settings& site, bool as_json) {
  const daemon_client daemon(site);
  auto answer = os::run(daemon.get_json("/inventory"));
  if (!answer) {
    tell(answer.error().message + "; asking the collector");
    answer = os::run(inventory_from_collector(&site));
  }
  return print_or_complain(as_json ? answer.transform(json_line) : answer.and_then(inventory_table));
}

}  // namespace interlink::cli
