#include "cli/commands.hpp"
#include "cli/daemon_client.hpp"
#include "cli/inventory_view.hpp"
#include "cli/pod_view.hpp"
#include "cli/terminal.hpp"
#include "cli/workspace.hpp"
#include "daemon/htcondor/capacity/collector.hpp"
#include "daemon/htcondor/tools/clients.hpp"

namespace interlink::cli {
namespace {

task<result<json::value>> inventory_from_collector(const config::settings* config) {
  const auto directory = workspace::make();
  if (!directory) co_return std::unexpected(directory.error());
  condor::clients tools(*config, directory->path());
  capacity::collector source;
  auto found = co_await source.look(tools.for_collectors(), config->inventory);
  if (!found) co_return std::unexpected(found.error());
  auto pool = std::make_shared<const capacity::snapshot>(std::move(*found));
  co_return parse_json(co_await capacity::write_inventory(std::move(pool), {}));
}

int print_or_report(const result<std::string>& text) {
  if (!text) return report_failure(text.error().message);
  print(*text);
  return 0;
}

std::string json_line(const json::value& value) { return to_text(value) + "\n"; }

}  // namespace

int list_pods(const config::settings& config, bool as_json) {
  const daemon_client daemon(config);
  const auto answer = io::run(daemon.get_json("/pods"));
  return print_or_report(as_json ? answer.transform(json_line) : answer.and_then(read_pod_views).transform(pods_table));
}

int show_inventory(const config::settings& config, bool as_json) {
  const daemon_client daemon(config);
  auto answer = io::run(daemon.get_json("/inventory"));
  if (!answer) {
    print_notice(answer.error().message + "; asking the collector");
    answer = io::run(inventory_from_collector(&config));
  }
  return print_or_report(as_json ? answer.transform(json_line) : answer.and_then(inventory_table));
}

}  // namespace interlink::cli
