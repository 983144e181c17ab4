#include "daemon/links/link_server.hpp"

#include "common/link/handshake.hpp"
#include "common/link/websocket.hpp"
#include "common/util/log.hpp"
#include "common/util/metrics.hpp"

namespace interlink::links {
namespace {

/// These hold until a caller has authenticated. A link no longer counts as a connection.
constexpr http::limits handshake_limits{
    .name = "link", .connections = 2048, .request = 10s, .send = 10s, .idle = 1s, .requires_auth = true};
/// Longer than a runner pauses between its calls.
constexpr duration link_wait_timeout = 16s;
constexpr duration sweep_period = 2s;
/// Each may hold a large window of memory.
constexpr std::size_t max_sessions = 1024;
constexpr std::string_view no_websocket = "the call is no WebSocket; an Ingress must pass Upgrade on";

constexpr metrics::family links_up{"interlink_links_up", "Pods whose runner has a link to the daemon."};
constexpr metrics::family links_refused{"interlink_link_refusals_total", "Calls of the link's port that were refused."};

std::string accept_key(std::string_view key) {
  constexpr std::string_view websocket_guid = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11";
  return to_base64(tls::sha1(cat(key, websocket_guid)));
}

bool offers_protocol(const http::request& request, std::string_view protocol) {
  return std::ranges::contains(split(request.header("sec-websocket-protocol"), ", "), protocol);
}

}  // namespace

http::reply reject_caller(unsigned status, std::string_view reason) {
  ++metrics::counter(links_refused);
  return {.status = status, .content_type = "text/plain", .body = cat(link::unknown_caller, ": ", reason)};
}

http::reply switch_to_websocket(const http::request& request, std::string_view protocol) {
  http::reply switching{.status = 101};
  switching.upgrade_headers = {{"Upgrade", "websocket"},
                               {"Sec-WebSocket-Accept", accept_key(request.header("sec-websocket-key"))}};
  if (!protocol.empty()) switching.upgrade_headers["Sec-WebSocket-Protocol"] = protocol;
  return switching;
}

http::reply accept_websocket(const http::request& request, std::string_view protocol,
                             std::function<task<>(std::shared_ptr<io::connection>)> serve) {
  if (lowercase(request.header("upgrade")) != "websocket" || !offers_protocol(request, protocol))
    return reject_caller(400, no_websocket);
  auto accepted = switch_to_websocket(request, protocol);
  accepted.take_over = [serve = std::move(serve)](std::shared_ptr<io::connection> peer, std::string unread) {
    return serve(std::make_shared<link::websocket>(std::move(peer), std::move(unread), link::websocket::side::server));
  };
  return accepted;
}

link_server::link_server(const config::settings& config, pods::service& pods)
    : config_(&config),
      pods_(&pods),
      sessions_("sessions", "sessions", max_sessions, link::max_session_streams),
      listener_([this](http::request& call) { return handle_handshake(&call); }, handshake_limits) {}

result<> link_server::start(const std::string& own_address) {
  if (!config_->link) return {};
  auto loaded = read_or_make_credentials(config_->data_directory);
  if (!loaded) return std::unexpected(loaded.error());
  credentials_ = std::move(*loaded);
  const auto target = describe_target(*config_->link, credentials_, own_address);
  if (!target) return std::unexpected(target.error());
  const auto secured = tls::context::for_server({credentials_.certificate, credentials_.key});
  if (!secured) return fail("link.json of the data directory: " + secured.error().message);
  listener_.secure_with(*secured);
  const auto listening = listener_.listen(config_->link->address, config_->link->port);
  if (!listening) return fail("Link: " + listening.error().message);

  target_ = *target;
  new_plans_ = pods_->on_new_plan.subscribe([this](const jobs::pod_spec& spec, plan::pod_plan& plan) {
    plan.link = target_;
    plan.link->pod = spec.uid;
    plan.link->secret = secret_of(credentials_, spec);
    plan.live_volumes = !spec.node.empty();
  });
  grace_periods_ = pods_->on_grace_period.subscribe([this](const std::string& uid, int seconds) {
    tasks_.spawn("the grace period of pod " + uid, pass_grace_period(uid, seconds));
  });
  metrics::gauge(links_up) = 0;
  metrics::gauge(open_sessions) = 0;
  metrics::counter(links_refused) = 0;
  tasks_.supervise("the sweep of links", [this] { return end_outdated_links(); });
  log::info("runners will call ", target->url);
  return {};
}

const jobs::record* link_server::find_unsettled_pod(const std::string& uid) const {
  const auto* const pod = pods_->find(uid);
  return pod != nullptr && pod->at() != jobs::stage::settled ? &pod->pod() : nullptr;
}

bool link_server::is_outdated(const std::string& uid, std::uint32_t attempt) const {
  const auto* const pod = find_unsettled_pod(uid);
  if (pod == nullptr || attempt < pod->progress.state.at.attempt) return true;
  const auto present = links_.find(uid);
  return present != links_.end() && attempt < present->second.attempt;
}

subscription link_server::serve_protocol(std::string_view protocol, http::handler handle) {
  auto kept = std::make_shared<http::handler>(std::move(handle));
  other_protocol_ = protocol;
  other_handler_ = kept;
  return kept;
}

std::expected<runner_identity, http::reply> link_server::authenticate_runner(http::request& request) const {
  const std::string uid(request.header(link::pod_header));
  const auto* const pod = find_unsettled_pod(uid);
  const bool is_authenticated =
      pod != nullptr && tls::is_same_secret(request.bearer_token(), secret_of(credentials_, pod->spec));
  if (!is_authenticated) return std::unexpected(reject_caller(401, "it knows no running pod with this secret"));
  request.mark_authorized();

  const auto attempt = to_number<std::uint32_t>(request.header(link::attempt_header));
  if (!attempt) return std::unexpected(reject_caller(400, no_websocket));
  if (is_outdated(uid, *attempt)) return std::unexpected(reject_caller(409, "the job has had a later attempt"));
  return runner_identity{uid, *attempt};
}

task<http::reply> link_server::handle_handshake(http::request* request) {
  const auto other = other_handler_.lock();
  if (other && offers_protocol(*request, other_protocol_)) co_return co_await (*other)(*request);
  auto runner = authenticate_runner(*request);
  if (!runner) co_return std::move(runner.error());
  co_return accept_websocket(*request, link::protocol_name,
                             std::bind_front(&link_server::serve_link, this, runner->uid, runner->attempt));
}

task<> link_server::serve_link(std::string uid, std::uint32_t attempt, std::shared_ptr<io::connection> peer) {
  if (is_outdated(uid, attempt)) co_return;
  const auto streams = std::make_shared<link::multiplexer>();
  // A runner calls again only when it has lost its link, which this side may not have noticed.
  if (const auto previous = std::exchange(links_[uid], {streams, attempt}); previous.streams) previous.streams->end();
  const io::on_exit leave([&] { forget_link(uid, streams); });
  metrics::gauge(links_up) = links_.size();
  // The runner calls again if its link ends, which gives the journal a new start.
  listener_.tasks().spawn("the journal of pod " + uid, pods_->follow_link(uid, streams), [streams] { streams->end(); });
  link_opened_.notify_all();
  on_link.notify(uid);

  co_await link::multiplexer::run(streams, std::move(peer), false);
}

void link_server::forget_link(const std::string& uid, const std::shared_ptr<link::multiplexer>& streams) {
  streams->end();
  if (const auto found = links_.find(uid); found != links_.end() && found->second.streams == streams)
    links_.erase(found);
  metrics::gauge(links_up) = links_.size();
}

task<> link_server::end_outdated_links() {
  for (;; co_await io::sleep_for(sweep_period)) {
    for (const auto& [uid, each] : links_) {
      if (is_outdated(uid, each.attempt)) each.streams->end();
    }
  }
}

strings link_server::linked_pods() const {
  strings uids;
  for (const auto& [uid, each] : links_) uids.push_back(uid);
  return uids;
}

std::string link_server::state_of(const std::string& uid) const {
  if (is_up(uid)) return "up";
  const auto* const pod = find_unsettled_pod(uid);
  if (pod == nullptr || !config_->link) return {};
  const auto& state = pod->progress.state;
  const bool runs_without_journal = state.at.attempt == 0 && pods_->find(uid)->observed().running_since != 0;
  const bool is_executing = runs_without_journal || (!state.containers.empty() && !state.interrupted && !state.done);
  if (!is_executing) return {};
  if (!state.link_error.empty()) return one_line(state.link_error);
  return "its runner has not called yet, or the pod is older than the Link section";
}

task<result<std::shared_ptr<link::multiplexer>>> link_server::await_link(std::string uid) {
  if (!config_->link)
    co_return fail("the daemon's config has no Link section, so no pod can be reached", fault::malformed);
  const auto is_link_expected = [&] {
    return !state_of(uid).empty() && find_unsettled_pod(uid)->progress.state.link_error.empty();
  };
  for (const auto deadline = steady_now() + link_wait_timeout;
       !is_up(uid) && is_link_expected() && steady_now() < deadline;)
    co_await link_opened_.wait_until(steady_now() + 1s);
  if (is_up(uid)) co_return links_.at(uid).streams;
  const auto reason = state_of(uid);
  if (reason.empty()) co_return fail("the pod is not running", fault::malformed);
  co_return fail("the pod has no link: " + reason, fault::unavailable);
}

task<std::optional<link::outcome>> link_server::send_request(std::string uid, link::request request, std::string input,
                                                             instant deadline) {
  if (!is_up(uid)) co_return std::nullopt;
  const auto opened = co_await link::begin(links_.at(uid).streams, std::move(request));
  if (!opened) co_return std::nullopt;
  if (!input.empty()) {
    co_await (*opened)->send(link::channel::input, std::move(input), deadline);
    co_await (*opened)->send(link::channel::end, "", deadline);
  }
  const auto last = co_await (*opened)->receive(deadline);
  if (!last) co_return std::nullopt;
  co_return link::outcome_in(last);
}

task<> link_server::pass_grace_period(std::string uid, int seconds) {
  const link::request request{.what = link::request_type::grace, .grace_period = seconds};
  co_await send_request(std::move(uid), request, "", steady_now() + link_wait_timeout);
}

}  // namespace interlink::links
