#include "daemon/frontends/kubelet/server/server.hpp"

#include "common/io/system.hpp"
#include "common/util/log.hpp"
#include "daemon/frontends/kubelet/server/pod_list.hpp"
#include "daemon/frontends/kubelet/server/requests.hpp"
#include "daemon/frontends/kubelet/server/upgrades.hpp"
#include "daemon/frontends/kubelet/server/usage.hpp"
#include "daemon/htcondor/capacity/object.hpp"

namespace interlink::kubelet {
namespace {

/// The API server and the scrapers send their request at once. The idle time is a kubelet's.
constexpr http::limits kubelet_port_limits{.name = "kubelet", .request = 10s, .idle = 90s, .requires_auth = true};

constexpr std::string_view prometheus_content_type = "text/plain; version=0.0.4";

/// kubectl shows a refusal's body as it is.
http::reply text_error_reply(const error& cause) {
  return {.status = http::status_of(cause.kind), .content_type = "text/plain", .body = cause.message};
}

}  // namespace

kubelet_server::kubelet_server(links::session_context context, k8s_client::endpoint& server,
                               const pod_controller& bound, std::function<std::string()> render_metrics)
    : context_(context),
      stats_(context, context.config->node.name),
      bound_(&bound),
      render_metrics_(std::move(render_metrics)),
      address_(capacity::internal_address(*context.config, io::own_addresses())),
      list_api_(server, 1),
      authenticator_(server, context.config->node.name),
      listener_([this](http::request& request) { return handle_request(&request); }, kubelet_port_limits),
      certificates_(*context.config, server, listener_, address_) {}

result<> kubelet_server::start() {
  const auto& configured = context_.config->kubernetes->listen_address;
  const auto address = configured.empty() ? address_ : configured;
  if (auto secured = certificates_.start(); !secured) return secured;
  const auto listening = listener_.listen(address, context_.config->node.kubelet_port);
  if (!listening) return fail("Node.InternalIP and Node.KubeletPort: " + listening.error().message);
  log::info("the kubelet's port is ", address, ":", *listening);
  return {};
}

task<http::reply> kubelet_server::handle_request(http::request* request) {
  const auto route = match_route(request->method, request->path);
  auto caller = co_await authenticator_.authorize(request, route.permission);
  if (!caller && caller.error().status == 403 && route.alternative)
    caller = co_await authenticator_.authorize(request, *route.alternative);
  if (!caller) co_return std::move(caller.error());
  request->mark_authorized();

  const authorized_request call{request, std::move(caller->name), split(request->path, "/")};
  switch (route.id) {
    case route_id::exec: co_return co_await handle_command(call, link::request_type::exec);
    case route_id::attach: co_return co_await handle_command(call, link::request_type::attach);
    case route_id::port_forward: co_return co_await handle_port_forward(call);
    case route_id::container_logs: co_return co_await handle_logs(call);
    case route_id::resource_metrics: co_return co_await handle_usage(usage_format::prometheus);
    case route_id::cadvisor_metrics: co_return co_await handle_usage(usage_format::cadvisor);
    case route_id::probe_metrics: co_return co_await handle_probe_metrics();
    case route_id::pod_list: co_return co_await handle_pod_list();
    case route_id::stats_summary: co_return co_await handle_usage(usage_format::summary);
    case route_id::daemon_metrics:
      co_return http::reply{.content_type = prometheus_content_type, .body = render_metrics_()};
    case route_id::health: co_return http::reply{.content_type = "text/plain", .body = "ok"};
    case route_id::not_found: break;
  }
  if (request->method != "GET") co_return text_error_reply({"there is no such route", fault::not_found});
  co_return text_error_reply({cat("there is no route ", quote(request->path)), fault::not_found});
}

result<std::string> kubelet_server::find_pod_uid(const authorized_request& call) const {
  const auto& namespace_name = call.segments.at(1);
  const auto& name = call.segments.at(2);
  const auto* const pod = bound_->find(namespace_name, name);
  if (pod == nullptr && !bound_->has_listed()) return fail("the node has not read its pods yet", fault::unavailable);
  if (pod == nullptr)
    return fail(cat("this node has no pod ", quote(cat(namespace_name, "/", name))), fault::not_found);
  if (context_.pods->find(pod->uid) != nullptr) return pod->uid;
  if (pod->is_terminal) return fail(cat("the node has kept nothing of pod ", quote(name)), fault::malformed);
  return fail(cat("pod ", quote(name), " is waiting to start"), fault::malformed);
}

task<http::reply> kubelet_server::handle_logs(authorized_request call) {
  const auto uid = find_pod_uid(call);
  if (!uid) co_return text_error_reply(uid.error());
  auto parsed = read_log_options(call.request->query, wall_now());
  if (!parsed) co_return text_error_reply(parsed.error());
  parsed->uid = *uid;
  parsed->container = call.segments.at(3);
  const auto stream = co_await context_.pods->logs(*parsed);
  if (!stream) co_return text_error_reply(stream.error());
  http::reply streamed{.content_type = "text/plain"};
  streamed.owner = links::owner_of(*context_.pods, *uid);
  streamed.more = [source = *stream] { return source->next(); };
  co_return streamed;
}

task<http::reply> kubelet_server::handle_command(authorized_request call, link::request_type type) {
  const auto uid = find_pod_uid(call);
  if (!uid) co_return text_error_reply(uid.error());
  const auto options = read_command_options(call.request->query);
  if (!options) co_return text_error_reply(options.error());

  const auto session = std::make_shared<links::pod_session>(context_, *uid, call.caller);
  const link::request parsed{.what = type,
                             .name = call.segments.at(3),
                             .command = options->command,
                             .input = options->streams.input,
                             .terminal = options->streams.terminal};
  const links::session_opener open_session = [session, parsed] { return session->open(parsed); };
  auto switching = upgrade_for_command(*call.request, listener_.tasks(), options->streams, open_session);
  if (!switching) co_return text_error_reply(switching.error());
  const auto verified = co_await session->verify(parsed);
  if (!verified) co_return text_error_reply(verified.error());
  switching->owner = links::owner_of(*context_.pods, *uid);
  co_return std::move(*switching);
}

task<http::reply> kubelet_server::handle_port_forward(authorized_request call) {
  const auto uid = find_pod_uid(call);
  if (!uid) co_return text_error_reply(uid.error());
  const auto session = std::make_shared<links::pod_session>(context_, *uid, call.caller);
  auto switching = upgrade_for_forward(*call.request, listener_.tasks(), session);
  if (!switching) co_return text_error_reply(switching.error());
  const auto authorized = co_await session->authorize(link::request_type::forward);
  if (!authorized) co_return text_error_reply(authorized.error());
  switching->owner = links::owner_of(*context_.pods, *uid);
  co_return std::move(*switching);
}

task<http::reply> kubelet_server::handle_pod_list() {
  auto listed = co_await stream_pod_list(&list_api_, context_.config->node.name);
  if (!listed) co_return text_error_reply(listed.error());
  co_return std::move(*listed);
}

task<http::reply> kubelet_server::handle_probe_metrics() {
  const auto probed = co_await stats_.read_probes();
  http::reply response{.content_type = prometheus_content_type};
  co_await io::offload([&] { response.body = probe_metrics(probed); });
  co_return response;
}

task<http::reply> kubelet_server::handle_usage(usage_format format) {
  // cAdvisor's form has no figures for the node, so it is true when empty.
  if (!context_.config->link && format != usage_format::cadvisor)
    co_return text_error_reply({"without a Link section no pod is measured", fault::not_found});
  const auto usage = co_await stats_.read();
  const auto node = context_.config->node.name;
  http::reply response;
  if (format == usage_format::summary) {
    co_await io::offload([&] { response.body = stats_summary(*usage, node); });
  } else {
    response.content_type = prometheus_content_type;
    const auto render = format == usage_format::cadvisor ? cadvisor_metrics : resource_metrics;
    co_await io::offload([&] { response.body = render(*usage); });
  }
  co_return response;
}

}  // namespace interlink::kubelet
