#include "daemon/frontends/kubelet/server/server.hpp"

#include "common/io/system.hpp"
#include "common/util/log.hpp"
#include "daemon/frontends/kubelet/server/port_forward.hpp"
#include "daemon/frontends/kubelet/server/requests.hpp"
#include "daemon/frontends/kubelet/server/usage.hpp"
#include "daemon/htcondor/capacity/object.hpp"

namespace interlink::kubelet {
namespace {

/// The API server and the scrapers send their request at once. The idle time is a kubelet's.
constexpr http::limits kubelet_port_limits{.name = "kubelet", .request = 10s, .idle = 90s, .guarded = true};

/// kubectl shows a refusal's body as it is.
http::reply plain_refusal(const error& cause) {
  return {.status = http::status_of(cause.kind), .content_type = "text/plain", .body = cause.message};
}

/// The part of the Node that a caller needs a right to, as a kubelet has it.
std::string subresource_of(std::string_view route) {
  return route == "metrics" || route == "stats" ? std::string(route) : "proxy";
}

/// The answer that switches to SPDY, or else the reason why the caller cannot have that.
result<http::reply> switch_to_spdy(const http::request& request, std::string_view protocol) {
  if (lowercase(request.header("upgrade")) != "spdy/3.1")
    return fail("this route needs an upgrade to SPDY/3.1", fault::malformed);
  if (!std::ranges::contains(split(request.header("x-stream-protocol-version"), ", "), protocol))
    return fail(cat("this route speaks only ", protocol), fault::forbidden);
  http::reply switching{.status = 101};
  switching.upgrade_headers = {{"Upgrade", "SPDY/3.1"}, {"X-Stream-Protocol-Version", std::string(protocol)}};
  return switching;
}

}  // namespace

kubelet_server::kubelet_server(links::session_context context, k8s_client::endpoint& server,
                               const pod_controller& bound, std::function<std::string()> render_metrics)
    : context_(context),
      stats_(context, context.config->node.name),
      bound_(&bound),
      render_metrics_(std::move(render_metrics)),
      address_(capacity::internal_address(*context.config, io::own_addresses())),
      authenticator_(server, context.config->node.name),
      listener_([this](http::request& request) { return answer(&request); }, kubelet_port_limits),
      certificates_(*context.config, server, listener_, address_) {}

result<> kubelet_server::start() {
  const auto& chosen = context_.config->kubernetes->listen_address;
  const auto address = chosen.empty() ? address_ : chosen;
  if (auto secured = certificates_.start(); !secured) return secured;
  const auto listening = listener_.listen(address, context_.config->node.kubelet_port);
  if (!listening) return fail("Node.InternalIP and Node.KubeletPort: " + listening.error().message);
  log::info("the kubelet's port is ", address, ":", *listening);
  return {};
}

task<http::reply> kubelet_server::answer(http::request* request) {
  call asked{.request = request, .segments = split(request->path, "/")};
  const auto route = asked.segments.empty() ? "" : asked.segments.front();
  // The right to read must not open a way into a pod, whichever method asks for it.
  const bool enters_a_pod = route == "exec" || route == "attach" || route == "portForward";
  const std::string verb = request->method == "GET" && !enters_a_pod ? "get" : "create";
  auto caller = co_await authenticator_.admit(request, verb, subresource_of(route));
  if (!caller) co_return std::move(caller.error());
  request->mark_authorized();
  asked.caller = std::move(*caller);

  const auto depth = asked.segments.size();
  if (route == "exec" && depth == 4) co_return co_await answer_command(std::move(asked), link::request_type::exec);
  if (route == "attach" && depth == 4) co_return co_await answer_command(std::move(asked), link::request_type::attach);
  if (route == "portForward" && depth == 3) co_return co_await answer_port_forward(std::move(asked));
  if (request->method != "GET") co_return plain_refusal({"there is no such route", fault::not_found});
  if (route == "containerLogs" && depth == 4) co_return co_await answer_logs(std::move(asked));
  if (request->path == "/metrics/resource") co_return co_await answer_usage(false);
  if (request->path == "/stats/summary") co_return co_await answer_usage(true);
  if (request->path == "/healthz") co_return http::reply{.content_type = "text/plain", .body = "ok"};
  if (request->path == "/metrics")
    co_return http::reply{.content_type = "text/plain; version=0.0.4", .body = render_metrics_()};
  co_return plain_refusal({cat("there is no route ", quote(request->path)), fault::not_found});
}

result<std::string> kubelet_server::uid_in(const call& asked) const {
  const auto& namespace_name = asked.segments.at(1);
  const auto& name = asked.segments.at(2);
  const auto* const pod = bound_->find(namespace_name, name);
  if (pod == nullptr && !bound_->has_listed()) return fail("the node has not read its pods yet", fault::unavailable);
  if (pod == nullptr)
    return fail(cat("this node has no pod ", quote(cat(namespace_name, "/", name))), fault::not_found);
  if (context_.pods->find(pod->uid) != nullptr) return pod->uid;
  if (pod->is_terminal) return fail(cat("the node has kept nothing of pod ", quote(name)), fault::malformed);
  return fail(cat("pod ", quote(name), " is waiting to start"), fault::malformed);
}

task<http::reply> kubelet_server::answer_logs(call asked) {
  const auto uid = uid_in(asked);
  if (!uid) co_return plain_refusal(uid.error());
  auto wanted = read_log_options(asked.request->query, wall_now());
  if (!wanted) co_return plain_refusal(wanted.error());
  wanted->uid = *uid;
  wanted->container = asked.segments.at(3);
  const auto stream = co_await context_.pods->logs(*wanted);
  if (!stream) co_return plain_refusal(stream.error());
  http::reply streamed{.content_type = "text/plain"};
  streamed.owner = links::owner_of(*context_.pods, *uid);
  streamed.more = [source = *stream] { return source->next(); };
  co_return streamed;
}

task<http::reply> kubelet_server::answer_command(call asked, link::request_type what) {
  const auto uid = uid_in(asked);
  if (!uid) co_return plain_refusal(uid.error());
  const auto options = read_command_options(asked.request->query);
  if (!options) co_return plain_refusal(options.error());
  auto switching = switch_to_spdy(*asked.request, links::command_protocol);
  if (!switching) co_return plain_refusal(switching.error());

  const auto session = std::make_shared<links::pod_session>(context_, *uid, asked.caller);
  const link::request wanted{.what = what,
                             .name = asked.segments.at(3),
                             .command = options->command,
                             .input = options->streams.input,
                             .terminal = options->streams.terminal};
  const auto verified = co_await session->verify(wanted);
  if (!verified) co_return plain_refusal(verified.error());
  const links::session_opener open_session = [session, wanted] { return session->open(wanted); };
  switching->owner = links::owner_of(*context_.pods, *uid);
  switching->take_over = std::bind_front(links::serve_command, options->streams, open_session);
  co_return std::move(*switching);
}

task<http::reply> kubelet_server::answer_port_forward(call asked) {
  const auto uid = uid_in(asked);
  if (!uid) co_return plain_refusal(uid.error());
  auto switching = switch_to_spdy(*asked.request, links::forward_protocol);
  if (!switching) co_return plain_refusal(switching.error());
  const auto session = std::make_shared<links::pod_session>(context_, *uid, asked.caller);
  const auto admitted = co_await session->admit(link::request_type::forward);
  if (!admitted) co_return plain_refusal(admitted.error());
  switching->owner = links::owner_of(*context_.pods, *uid);
  switching->take_over = std::bind_front(links::serve_port_forward, session);
  co_return std::move(*switching);
}

task<http::reply> kubelet_server::answer_usage(bool as_summary) {
  if (!context_.config->link) co_return plain_refusal({"without a Link section no pod is measured", fault::not_found});
  const auto usage = co_await stats_.read();
  http::reply told{.content_type = as_summary ? "application/json" : "text/plain; version=0.0.4"};
  const auto node = context_.config->node.name;
  co_await io::offload([&] { told.body = as_summary ? stats_summary(*usage, node) : resource_metrics(*usage); });
  co_return told;
}

}  // namespace interlink::kubelet
