#include <boost/json/monotonic_resource.hpp>

#include "common/util/log.hpp"
#include "daemon/frontends/interlink/pod_json.hpp"
#include "daemon/frontends/interlink/requests.hpp"
#include "daemon/frontends/interlink/routes.hpp"

namespace interlink::api {
namespace {

http::reply reject_pod(std::string_view action, const std::string& uid, const http::request& request,
                       const error& cause) {
  log::warning("pod ", uid.empty() ? "?" : uid, request.session_tag(), ": ", action, " refused: ", cause.message);
  return http::error_reply(cause);
}

/// Empty unless the Pod names one.
std::string virtual_node_of(const field& pod) {
  auto name = try_parse([&] { return pod["spec"]["nodeName"].text(); }).value_or("");
  return k8s::is_safe_name(name) ? name : "";
}

error node_pod_error(const std::string& uid) {
  return {cat("pod ", quote(uid), " is bound to the daemon's own node; use kubectl"), fault::forbidden};
}

/// Does all that needs the request's JSON, so that none of it is held while the create waits.
result<task<result<std::string>>> begin_create(backend& daemon, std::string_view body, std::string& uid) {
  json::monotonic_resource arena(2 * body.size());
  const auto document = parse_json(body, &arena);
  if (!document) return std::unexpected(document.error());
  uid = try_parse([&] { return k8s::read_uid(field(*document, "")["pod"]); }).value_or("");
  if (daemon.pods.is_a_nodes_pod(uid)) return std::unexpected(node_pod_error(uid));
  // The Policy may have changed since the pod was accepted.
  if (daemon.pods.knows(uid)) return daemon.pods.await_job(uid);
  const auto now = wall_now();
  return plan::plan_pod(*document, daemon.config, now).transform([&](plan::planned_pod planned) {
    auto spec = jobs::make_spec(planned, now);
    spec.virtual_node = virtual_node_of(field(*document, "")["pod"]);
    return daemon.pods.create(std::move(spec), std::move(planned.plan));
  });
}

/// The Pod as the request has it, with no state.
pods::pod_status status_from_request(const field& pod) {
  const auto meta = pod["metadata"];
  pods::pod_status named{.uid = meta["uid"].text(),
                         .name = meta["name"].text(),
                         .namespace_name = meta["namespace"].text("default"),
                         .job = meta["annotations"]["JobID"].text()};
  const auto containers = pod["spec"]["containers"];
  for (const auto& each : containers.items())
    named.containers.push_back({.spec = {each["name"].text(), each["image"].text()}});
  if (named.containers.empty()) containers.refuse("must list at least one container");
  return named;
}

/// Nothing for a pod of the node, and while the pod's create may be under way or its job may yet be found.
std::optional<pods::pod_status> status_of_any_pod(pods::service& pods, const field& pod) {
  const auto uid = pod["metadata"]["uid"].text();
  if (pods.is_a_nodes_pod(uid)) return std::nullopt;
  pods.record_virtual_node(uid, virtual_node_of(pod));
  auto known = pods.status(uid);
  const bool was_created = static_cast<bool>(pod["metadata"]["annotations"]["JobID"]);
  const bool may_yet_be_found = !pods.has_listed_jobs() && !pods.knows(uid);
  if (!known && (!was_created || may_yet_be_found)) return std::nullopt;
  if (known && !known->deleted && !known->adopted) return known;

  auto named = status_from_request(pod);
  if (!known || known->deleted) return unknown_pod(std::move(named), pods.why_unknown(uid), wall_now());
  std::vector<jobs::container_spec> containers;
  for (auto& each : named.containers) containers.push_back(std::move(each.spec));
  known = pods.status(uid, containers);
  known->name = named.name;
  known->namespace_name = named.namespace_name;
  return known;
}

/// For pods that the table alone cannot answer for.
result<std::string> statuses_from_pods(backend& daemon, std::string_view body) {
  return parse_json(body).and_then([&](const json::value& document) {
    return try_parse([&] {
      json::array items;
      for (std::size_t index = 0; const auto& pod : document.get_array()) {
        auto status = status_of_any_pod(daemon.pods, field(pod, cat("[", index++, "]")));
        if (status)
          items.push_back(interlink_status(std::move(*status), daemon.config.probes.report_waiting_until_ready));
      }
      return to_text(items);
    });
  });
}

/// Each item is kept as Boost.JSON wrote it, so an answer costs a copy. Nothing if a pod has none.
std::optional<std::string> statuses_from_table(backend& daemon, const strings& uids) {
  const auto render = [&daemon](pods::pod_status status) {
    return to_text(interlink_status(std::move(status), daemon.config.probes.report_waiting_until_ready));
  };
  std::string list;
  bool has_all = true;
  for (const auto& uid : uids) {
    const auto* item = daemon.pods.rendered_status(uid, render);
    has_all = has_all && item != nullptr;
    if (!has_all) continue;
    if (list.empty()) list.reserve(item->size() + 2);
    list += list.empty() ? '[' : ',';
    list += *item;
  }
  if (!has_all) return std::nullopt;
  list += ']';
  return list;
}

struct delete_request {
  std::string uid;
  std::optional<int> grace_period;
};

result<delete_request> read_delete_request(std::string_view body) {
  return parse_json(body).and_then([](const json::value& document) {
    return try_parse([&] {
      const field pod(document, "");
      delete_request parsed{.uid = k8s::read_uid(pod)};
      const auto grace = pod["metadata"]["deletionGracePeriodSeconds"];
      // A delete is sent only once, so an odd value is no reason to refuse it.
      if (grace && grace.value().is_int64())
        parsed.grace_period = static_cast<int>(std::clamp<std::int64_t>(grace.value().get_int64(), 0, INT32_MAX));
      return parsed;
    });
  });
}

task<http::reply> delete_pod(backend* daemon, http::request* request, bool may_be_a_nodes_pod) {
  const auto parsed = read_delete_request(request->body);
  if (!parsed) co_return reject_pod("delete", "", *request, parsed.error());
  if (!may_be_a_nodes_pod && daemon->pods.is_a_nodes_pod(parsed->uid))
    co_return reject_pod("delete", parsed->uid, *request, node_pod_error(parsed->uid));
  const auto removed = co_await daemon->pods.remove(parsed->uid, parsed->grace_period);
  if (!removed) co_return reject_pod("delete", parsed->uid, *request, removed.error());
  log::info("pod ", parsed->uid, request->session_tag(), ": deleted");
  co_return json_reply({{"PodUID", parsed->uid}});
}

/// Waits a moment for the first query of the queue after a start, whatever its outcome.
task<> await_first_query(const pods::service* pods) {
  for (const auto deadline = steady_now() + 5s; pods->schedd().checked == 0 && steady_now() < deadline;)
    co_await io::sleep_for(20ms);
}

}  // namespace

task<http::reply> handle_create(backend* daemon, http::request* request) {
  // One create for each turn of the loop, so that a burst of them does not keep /status waiting.
  auto permit = co_await daemon->planning.acquire();
  co_await io::yield();
  std::string uid;
  auto begun = begin_create(*daemon, request->body, uid);
  std::string().swap(request->body);
  permit.reset();
  if (!begun) co_return reject_pod("create", uid, *request, begun.error());
  const auto job = co_await std::move(*begun);
  if (!job) co_return reject_pod("create", uid, *request, job.error());
  log::info("pod ", uid, request->session_tag(), ": created", job->empty() ? ", with no job yet" : " as job ", *job);
  co_return json_reply({{"PodUID", uid}, {"PodJID", *job}});
}

task<http::reply> handle_delete(backend* daemon, http::request* request) { return delete_pod(daemon, request, false); }

task<http::reply> handle_operators_delete(backend* daemon, http::request* request) {
  return delete_pod(daemon, request, request->is_from_owner);
}

task<http::reply> handle_status(backend* daemon, http::request* request) {
  const auto uids = read_status_uids(request->body);
  if (!uids) co_return http::error_reply(uids.error());
  result<std::string> body;
  if (uids->empty()) {
    // interLink sends an empty list. A request without a body is some monitor's, and proves nothing about interLink.
    if (!request->body.empty()) daemon->pods.record_ping();
    const std::function<bool()> has_jobs = [daemon] { return daemon->pods.has_jobs_of_interlink(); };
    body = co_await daemon->node.ping(has_jobs);
  } else if (auto known = statuses_from_table(*daemon, *uids)) {
    body = std::move(*known);
  } else {
    const auto is_known = [daemon](const std::string& uid) { return daemon->pods.knows(uid); };
    if (!std::ranges::all_of(*uids, is_known)) co_await await_first_query(&daemon->pods);
    body = statuses_from_pods(*daemon, request->body);
  }
  if (!body) co_return http::error_reply(body.error());
  co_return http::reply{.body = std::move(*body)};
}

task<http::reply> handle_logs(backend* daemon, http::request* request) {
  const auto parsed = read_log_request(request->body, wall_now());
  if (!parsed) co_return http::error_reply(parsed.error());
  if (daemon->pods.is_a_nodes_pod(parsed->uid)) co_return http::error_reply(node_pod_error(parsed->uid));
  log::debug("pod ", parsed->uid, request->session_tag(), ": logs of ", parsed->container);
  const auto stream = co_await daemon->pods.logs(*parsed);
  if (!stream) co_return http::error_reply(stream.error());
  http::reply answer{.content_type = "text/plain"};
  if (const auto* pod = daemon->pods.find(parsed->uid)) answer.owner = {pod->pod().spec.namespace_name, parsed->uid};
  answer.more = [source = *stream] { return source->next(); };
  co_return answer;
}

task<http::reply> handle_system_info(backend* daemon, http::request* /*request*/) {
  co_await await_first_query(&daemon->pods);
  const auto ready = daemon->node.ready();
  const bool connected = daemon->pods.schedd().reachable && daemon->pods.schedd().checked != 0;
  json::object info{
      {"status", ready ? "ok" : "warning"}, {"timestamp", format_time(wall_now())}, {"htcondor_connected", connected}};
  if (!ready) info["error"] = valid_utf8(ready.error().message);
  co_return json_reply(info);
}

}  // namespace interlink::api
