#include "kubelet/port.hpp"

#include "base/log.hpp"
#include "kubelet/requests.hpp"
#include "node/object.hpp"
#include "os/system.hpp"

namespace interlink::kubelet {
namespace {

/// kubectl shows a refusal's body as it is.
http::reply plain_refusal(const error& cause) {
  return {.status = http::status_of(cause.kind), .content_type = "text/plain", .body = cause.message};
}

/// The part of the Node that a caller needs a right to, as a kubelet has it.
std::string subresource_of(std::string_view route) {
  return route == "metrics" || route == "stats" ? std::string(route) : "proxy";
}

}  // namespace

port::port(const config::settings& site, apiserver::endpoint& server, pods::service& pods, const pod_keeper& bound,
           std::function<std::string()> render_metrics)
    : site_(&site),
      pods_(&pods),
      bound_(&bound),
      render_metrics_(std::move(render_metrics)),
      address_(node::internal_address(site, os::own_addresses())),
      callers_(server, site.node.name),
      listener_([this](http::request& request) { return answer(&request); }, {.guarded = true}),
      certificates_(site, server, listener_, address_) {}

result<> port::start() {
  const auto& chosen = site_->kubernetes->listen_address;
  const auto address = chosen.empty() ? address_ : chosen;
  if (auto secured = certificates_.start(); !secured) return secured;
  const auto listening = listener_.listen(address, site_->node.kubelet_port);
  if (!listening) return fail("Node.InternalIP and Node.KubeletPort: " + listening.error().message);
  log::info("the kubelet's port is ", address, ":", *listening);
  return {};
}

task<http::reply> port::answer(http::request* request) {
  call asked{.request = request, .segments = split(request->path, "/")};
  const auto route = asked.segments.empty() ? "" : asked.segments.front();
  const std::string verb = request->method == "GET" ? "get" : "create";
  auto caller = co_await callers_.admit(request, verb, subresource_of(route));
  if (!caller) co_return std::move(caller.error());
  asked.caller = std::move(*caller);

  if (request->method != "GET") co_return plain_refusal({"there is no such route", fault::not_found});
  if (route == "containerLogs" && asked.segments.size() == 4) co_return co_await answer_logs(std::move(asked));
  if (request->path == "/healthz") co_return http::reply{.content_type = "text/plain", .body = "ok"};
  if (request->path == "/metrics")
    co_return http::reply{.content_type = "text/plain; version=0.0.4", .body = render_metrics_()};
  co_return plain_refusal({cat("there is no route ", quote(request->path)), fault::not_found});
}

result<std::string> port::uid_in(const call& asked) const {
  const auto& space = asked.segments.at(1);
  const auto& name = asked.segments.at(2);
  const auto* const pod = bound_->find(space, name);
  if (pod == nullptr && !bound_->has_listed()) return fail("the node has not read its pods yet", fault::unavailable);
  if (pod == nullptr) return fail(cat("this node has no pod ", quote(cat(space, "/", name))), fault::not_found);
  if (pods_->find(pod->uid) != nullptr) return pod->uid;
  if (pod->is_terminal) return fail(cat("the node has kept nothing of pod ", quote(name)), fault::malformed);
  return fail(cat("pod ", quote(name), " is waiting to start"), fault::malformed);
}

task<http::reply> port::answer_logs(call asked) {
  const auto uid = uid_in(asked);
  if (!uid) co_return plain_refusal(uid.error());
  auto wanted = read_log_options(asked.request->query, wall_now());
  if (!wanted) co_return plain_refusal(wanted.error());
  wanted->uid = *uid;
  wanted->container = asked.segments.at(3);
  const auto stream = co_await pods_->logs(*wanted);
  if (!stream) co_return plain_refusal(stream.error());
  http::reply streamed{.content_type = "text/plain"};
  streamed.more = [source = *stream] { return source->next(); };
  co_return streamed;
}

}  // namespace interlink::kubelet
