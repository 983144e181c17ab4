#include <boost/json/monotonic_resource.hpp>

#include "api/endpoints.hpp"
#include "api/requests.hpp"
#include "base/log.hpp"

namespace interlink::api {
namespace {

http::reply refuse_pod(std::string_view action, const std::string& uid, const http::request& request,
                       const error& cause) {
  log::warning("pod ", uid.empty() ? "?" : uid, " [", request.session, "]: ", action, " refused: ", cause.message);
  return http::refusal_reply(cause);
}

/// Does all that needs the request's JSON, so that none of it is held while the create waits.
result<task<result<std::string>>> begin_create(backend& parts, std::string_view body, std::string& uid) {
  json::monotonic_resource arena(2 * body.size());
  const auto document = parse_json(body, &arena);
  if (!document) return std::unexpected(document.error());
  uid = reading([&] { return kube::read_uid(field(*document, "")["pod"]); }).value_or("");
  // The site's policy may have changed since the pod was accepted.
  if (parts.pods.knows(uid)) return parts.pods.await_job(uid);
  const auto now = wall_now();
  return plan::plan_pod(*document, parts.site, now).transform([&](const plan::planned_pod& planned) {
    return parts.pods.create(pods::make_spec(planned, now), plan::encode(planned.plan));
  });
}

/// For pods that the table alone cannot answer for.
result<std::string> statuses_from_pods(pods::service& pods, std::string_view body) {
  return parse_json(body).and_then([&](const json::value& document) {
    return reading([&] {
      strings items;
      for (std::size_t index = 0; const auto& pod : document.get_array())
        items.push_back(pods.status(field(pod, cat("[", index++, "]"))));
      std::erase(items, "");
      return cat("[", join(items, ","), "]");
    });
  });
}

}  // namespace

task<http::reply> handle_create(backend* parts, http::request* request) {
  // One create for each turn of the loop, so that a burst of them does not keep /status waiting.
  auto turn = co_await parts->planning.acquire();
  co_await os::yield();
  std::string uid;
  auto begun = begin_create(*parts, request->body, uid);
  std::string().swap(request->body);
  turn.reset();
  if (!begun) co_return refuse_pod("create", uid, *request, begun.error());
  const auto job = co_await std::move(*begun);
  if (!job) co_return refuse_pod("create", uid, *request, job.error());
  log::info("pod ", uid, " [", request->session, "]: created", job->empty() ? ", with no job yet" : " as job ", *job);
  co_return http::reply{.body = cat(R"({"PodUID":")", uid, R"(","PodJID":")", *job, "\"}")};
}

task<http::reply> handle_delete(backend* parts, http::request* request) {
  const auto uid = parse_json(request->body).and_then([](const json::value& pod) {
    return reading([&] { return kube::read_uid(field(pod, "")); });
  });
  if (!uid) co_return refuse_pod("delete", "", *request, uid.error());
  const auto removed = co_await parts->pods.remove(*uid);
  if (!removed) co_return refuse_pod("delete", *uid, *request, removed.error());
  log::info("pod ", *uid, " [", request->session, "]: deleted");
  co_return http::reply{.body = cat(R"({"PodUID":")", *uid, "\"}")};
}

task<http::reply> handle_status(backend* parts, http::request* request) {
  const auto uids = read_status_uids(request->body);
  if (!uids) co_return http::refusal_reply(uids.error());
  result<std::string> body = std::string();
  if (uids->empty()) body = co_await parts->node.ping();
  for (const auto& uid : *uids) {
    const auto* item = parts->pods.status(uid);
    if (item == nullptr) {
      body = statuses_from_pods(parts->pods, request->body);
      break;
    }
    if (body->empty()) body->reserve(item->size() + 2);
    body->append(body->empty() ? "[" : ",").append(*item).append(&uid == &uids->back() ? "]" : "");
  }
  if (!body) co_return http::refusal_reply(body.error());
  co_return http::reply{.body = std::move(*body)};
}

task<http::reply> handle_logs(backend* parts, http::request* request) {
  const auto wanted = read_log_request(request->body, wall_now());
  if (!wanted) co_return http::refusal_reply(wanted.error());
  log::debug("pod ", wanted->uid, " [", request->session, "]: logs of ", wanted->container);
  const auto stream = co_await parts->pods.logs(*wanted);
  if (!stream) co_return http::refusal_reply(stream.error());
  http::reply answer{.content_type = "text/plain"};
  answer.more = [source = *stream] { return source->next(); };
  co_return answer;
}

task<http::reply> handle_system_info(backend* parts, http::request* /*request*/) {
  for (const auto deadline = steady_now() + 5s; parts->pods.schedd().checked == 0 && steady_now() < deadline;)
    co_await os::sleep_for(20ms);
  const auto ready = parts->node.ready();
  const bool connected = parts->pods.schedd().reachable && parts->pods.schedd().checked != 0;
  co_return http::reply{.body = cat(R"({"status":")", ready ? "ok" : "warning", R"(","timestamp":")",
                                    format_time(wall_now()), R"(","htcondor_connected":)", connected ? "true" : "false",
                                    ready ? "" : R"(,"error":)" + json_string(ready.error().message), "}")};
}

}  // namespace interlink::api
