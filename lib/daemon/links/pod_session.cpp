#include "daemon/links/pod_session.hpp"

#include "common/util/log.hpp"
#include "common/util/metrics.hpp"

namespace interlink::links {
namespace {

/// Keeps a session in the gauge, and its share taken, for as long as the result is held.
std::shared_ptr<void> count_session(io::quota::permit permit) {
  auto& count = metrics::gauge(open_sessions);
  ++count;
  return {&count, [permit = std::move(permit)](std::uint64_t* counted) { --*counted; }};
}

result<> check_policy(const config::settings& config, link::request_type type) {
  const auto& policy = config.policy;
  if (type == link::request_type::forward) {
    if (!policy.port_forward) return fail("port-forward is switched off here (Policy.PortForward)", fault::forbidden);
  } else if (type == link::request_type::exec || type == link::request_type::attach) {
    if (!policy.exec) return fail("exec, attach and cp are switched off here (Policy.Exec)", fault::forbidden);
  } else {
    return fail("only the daemon may ask for that", fault::forbidden);
  }
  return {};
}

}  // namespace

task<result<std::shared_ptr<link::multiplexer>>> pod_session::authorize(link::request_type type) const {
  const auto allowed = check_policy(*context_.config, type);
  if (!allowed) {
    log::warning("pod ", uid_, ": ", quote(caller_), " was refused: ", allowed.error().message);
    co_return std::unexpected(allowed.error());
  }
  co_return co_await context_.links->await_link(uid_);
}

result<> pod_session::validate(const link::request& request) const {
  const auto* const pod = context_.pods->find(uid_);
  if (pod == nullptr) return fail("the pod has gone", fault::not_found);
  if (request.what == link::request_type::forward)
    return request.port != 0 ? result<>() : fail("that is no port", fault::malformed);

  if (pod->pod().find_container(request.name) == nullptr)
    return fail(cat("the pod has no container ", quote(request.name)), fault::not_found);
  if (request.what == link::request_type::exec && request.command.empty())
    return fail("a command is needed", fault::malformed);
  const auto is_text = [](const std::string& word) { return valid_utf8(word) == word && !word.contains('\0'); };
  if (!std::ranges::all_of(request.command, is_text)) return fail("the command must be UTF-8 text", fault::malformed);
  return {};
}

/// A command's arguments may be secret.
void pod_session::log_access(const link::request& request) {
  const auto* const pod = context_.pods->find(uid_);
  if (pod == nullptr) return;
  const auto& spec = pod->pod().spec;
  const auto who = cat("pod ", uid_, " (", spec.namespace_name, "/", spec.name, "): ", quote(caller_));
  if (request.what == link::request_type::exec)
    log::info(who, " runs ", quote(request.command.front()), " in ", request.name);
  if (request.what == link::request_type::attach) log::info(who, " attaches to ", request.name);
  if (request.what == link::request_type::forward && logged_ports_.insert(request.port).second)
    log::info(who, " forwards port ", request.port);
}

io::quota_owner owner_of(pods::service& pods, const std::string& uid) {
  const auto* const pod = pods.find(uid);
  return {pod != nullptr ? pod->pod().spec.namespace_name : "", uid};
}

task<result<pod_session::reservation>> pod_session::reserve(link::request request) {
  const auto up = co_await authorize(request.what);
  const auto validated = up.and_then([&](const auto& /*link*/) { return validate(request); });
  if (!validated) co_return std::unexpected(validated.error());
  auto permit = context_.links->reserve_session(owner_of(*context_.pods, uid_));
  if (!permit && !std::exchange(has_logged_limit_, true))
    log::warning("pod ", uid_, ": ", quote(caller_), " was refused: ", permit.error().message);
  if (!permit) co_return std::unexpected(permit.error());
  co_return reservation{*up, std::move(*permit)};
}

task<result<>> pod_session::verify(link::request request) {
  const auto reserved = co_await reserve(std::move(request));
  if (!reserved) co_return std::unexpected(reserved.error());
  co_return result<>();
}

task<result<link::stream_ptr>> pod_session::open(link::request request) {
  auto reserved = co_await reserve(request);
  if (!reserved) co_return std::unexpected(reserved.error());
  log_access(request);
  auto counted = count_session(std::move(reserved->permit));
  auto opened = co_await link::begin(reserved->streams, std::move(request));
  if (opened) (*opened)->attachment = std::move(counted);
  co_return opened;
}

}  // namespace interlink::links
