#include "cli/pod_view.hpp"

#include <algorithm>

#include "cli/terminal.hpp"

namespace interlink::cli {
namespace {

container_view read_container_view(const field& source) {
  container_view view{.name = source["name"].required_text(),
                      .role = source["role"].text(),
                      .state = source["state"].text(),
                      .reason = source["reason"].text(),
                      .message = source["message"].text(),
                      .restarts = static_cast<int>(source["restarts"].number(0)),
                      .started = source["started"].flag(),
                      .ready = source["ready"].flag(),
                      .probed_by = source["probedBy"].text(),
                      .probe_failure = source["lastProbeFailure"].text()};
  if (source["exitCode"]) view.exit_code = static_cast<int>(source["exitCode"].number(0, INT32_MIN));
  return view;
}

std::string with_colons(strings parts) {
  std::erase(parts, "");
  // A message may begin with its reason, since interLink passes on only the message.
  if (parts.size() > 1 && parts.back().starts_with(parts[parts.size() - 2] + ":")) parts.erase(parts.end() - 2);
  return one_line(join(parts, ": "), 2000);
}

std::string probe_summary(const container_view& container) {
  if (container.probed_by.empty() || container.state != "running") return {};
  if (!container.started) return "starting";
  return container.ready ? "ready" : "not ready";
}

/// The pod's own reason, or else that of the first container that waits, fails a probe or has failed.
std::string pod_error(const pod_view& pod) {
  if (!pod.reason.empty() || !pod.message.empty()) return with_colons({pod.reason, pod.message});
  for (const auto& each : pod.containers) {
    if (each.state == "running" && !each.ready && !each.probe_failure.empty()) {
      return with_colons({each.name, each.probe_failure});
    }
    if (each.state == "waiting" && each.reason != "PodInitializing") {
      return with_colons({each.name, each.reason, each.message});
    }
    if (each.role != "sidecar" && each.exit_code.value_or(0) != 0) {
      return with_colons({each.name, cat("exit code ", each.exit_code.value_or(0)), each.message});
    }
  }
  return {};
}

std::string why_column(const pod_view& pod) {
  strings remarks{pod_error(pod)};
  if (pod.unasked_seconds > 0) remarks.push_back(cat("nobody has asked about it for ", pod.unasked_seconds, " s"));
  if (!pod.link.empty() && pod.link != "up") remarks.push_back("no link: " + pod.link);
  remarks.insert(remarks.end(), pod.notices.begin(), pod.notices.end());
  std::erase(remarks, "");
  return one_line(join(remarks, "; "), 2000);
}

}  // namespace

result<std::vector<pod_view>> read_pod_views(const json::value& answer) {
  return try_parse([&] {
    const auto listed = field(answer, "")["pods"];
    if (!listed || !listed.value().is_array()) listed.refuse("is missing from the daemon's answer");
    std::vector<pod_view> pods;
    for (const auto& item : listed.value().get_array()) {
      const field source(item, "pods[]");
      auto& pod = pods.emplace_back(source["name"].text(), source["namespace"].text(), source["job"].text(),
                                    source["machine"].text(), source["state"].text(), source["reason"].text(),
                                    source["message"].text());
      pod.uid = source["uid"].text();
      pod.access_point = source["accessPoint"].text();
      pod.link = source["link"].text();
      pod.notices = source["notices"].texts();
      pod.unasked_seconds = source["unaskedSeconds"].number(0);
      for (const auto& each : source["containers"].items()) pod.containers.push_back(read_container_view(each));
    }
    return pods;
  });
}

result<pod_view> find_pod(const std::vector<pod_view>& pods, const std::string& name) {
  std::vector<pod_view> found;
  strings uids;
  for (const auto& pod : pods) {
    if (pod.uid != name && cat(pod.namespace_name, "/", pod.name) != name) continue;
    found.push_back(pod);
    uids.push_back(pod.uid);
  }
  if (found.empty()) return fail(cat("there is no pod ", quote(name), "; name one as NAMESPACE/NAME or by its UID"));
  if (found.size() > 1) return fail(cat(quote(name), " is several pods; name one by its UID: ", join(uids, ", ")));
  return found.front();
}

std::string pods_table(const std::vector<pod_view>& pods) {
  constexpr std::ptrdiff_t job_column = 2;
  const bool names_access_points = !std::ranges::all_of(pods, &std::string::empty, &pod_view::access_point);
  std::vector<strings> rows;
  for (const auto& pod : pods) {
    int counted = 0;
    int ready = 0;
    std::int64_t restarts = 0;
    strings probe_results;
    for (const auto& each : pod.containers) {
      counted += static_cast<int>(each.role != "init");
      ready += static_cast<int>(each.role != "init" && each.ready);
      restarts += each.restarts;
      if (const auto summary = probe_summary(each); !summary.empty()) {
        probe_results.push_back(cat(each.name, " ", summary, " (", each.probed_by, ")"));
      }
    }
    rows.push_back({pod.namespace_name, pod.name, pod.job, pod.machine, pod.state, cat(ready, "/", counted),
                    cat(restarts), join(probe_results, ", "), why_column(pod)});
    if (names_access_points) rows.back().insert(rows.back().begin() + job_column, pod.access_point);
  }
  std::ranges::sort(rows);
  rows.insert(rows.begin(), {"NAMESPACE", "POD", "JOB", "MACHINE", "STATE", "READY", "RESTARTS", "PROBES", "WHY"});
  if (names_access_points) rows.front().insert(rows.front().begin() + job_column, "ACCESS-POINT");
  return table(rows);
}

strings progress_lines(const pod_view& pod) {
  const auto place = pod.machine.empty() || pod.ended() ? "" : " on " + pod.machine;
  strings lines{with_colons({"pod " + pod.name, pod.state + place, pod.reason, pod.message})};
  for (const auto& each : pod.containers) {
    // While the job is queued, each container only repeats the pod's reason.
    if (each.state == "waiting" && each.logged_run() < 0 && (each.message.empty() || each.message == pod.message)) {
      lines.emplace_back();
      continue;
    }
    auto state = each.exit_code && each.state == "terminated" ? cat("exited with code ", *each.exit_code) : each.state;
    if (each.restarts > 0) state += cat(" (restart ", each.restarts, ")");
    lines.push_back(with_colons({"container " + each.name, state, probe_summary(each),
                                 each.state == "waiting" ? each.reason : "", each.message}));
  }
  return lines;
}

int exit_code_of(const pod_view& pod) {
  if (pod.state == "Succeeded") return 0;
  for (const auto& each : pod.containers) {
    const int code = each.exit_code.value_or(0);
    if (each.role != "sidecar" && code > 0 && code < 256) return code;
  }
  return 1;
}

}  // namespace interlink::cli
