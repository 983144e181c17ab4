// libFuzzer targets for everything that the programs parse. FUZZ_TARGET chooses one; see docs/how-to/development.md.
#include <cstdlib>
#include <map>

#include "agent/nodes.hpp"
#include "common/http_client/url.hpp"
#include "common/io/system.hpp"
#include "common/link/messages.hpp"
#include "common/link/websocket.hpp"
#include "common/net/packet.hpp"
#include "common/net/ranges.hpp"
#include "common/net/reassembly.hpp"
#include "common/packet_link/fair_queue.hpp"
#include "common/packet_link/messages.hpp"
#include "common/util/bytes.hpp"
#include "daemon/config/load.hpp"
#include "daemon/frontends/interlink/pod_json.hpp"
#include "daemon/frontends/interlink/requests.hpp"
#include "daemon/frontends/kubelet/node/node_object.hpp"
#include "daemon/frontends/kubelet/pods/services.hpp"
#include "daemon/frontends/kubelet/server/requests.hpp"
#include "daemon/frontends/kubelet/server/spdy_frames.hpp"
#include "daemon/frontends/kubelet/status/status.hpp"
#include "daemon/htcondor/schedd/job_ads.hpp"
#include "daemon/htcondor/tools/output.hpp"
#include "daemon/k8s_client/response_parser.hpp"
#include "daemon/k8s_client/watch.hpp"
#include "daemon/server/reader.hpp"
#include "runner/image/config.hpp"
#include "runner/image/manifest.hpp"
#include "runner/network/resolver.hpp"
#include "runner/shim/account.hpp"
#include "runner/shim/command.hpp"
#include "support/ipv4_packets.hpp"
#include "support/rehearsed_pod.hpp"
#include "support/whole_pod.hpp"

namespace {

using namespace interlink;

void require(bool holds) {
  if (!holds) std::abort();
}

byte_source reader_of(std::string_view bytes) {
  return [bytes](std::uint64_t offset, std::size_t count) {
    return std::string(bytes.substr(std::min(offset, bytes.size()), count));
  };
}

/// Whatever a record holds, interLink must get JSON.
void render(const rehearsed_pod& pod) {
  const auto status = pods::status_of(pod.fsm, {});
  require(parse_json(to_text(api::interlink_status(status, true))).has_value());
  require(parse_json(to_text(api::pod_summary(status, false))).has_value());
}

void fuzz_http(std::string_view bytes) {
  http::request request;
  http::request_reader reader(request);
  require(reader.feed(bytes).value_or(0) <= bytes.size());
  (void)http_client::follow({.host = "h", .port = 1, .target = "/a/b?c"}, bytes);
}

void fuzz_bodies(std::string_view bytes) {
  const auto document = parse_json(bytes);
  require(!api::read_status_uids(bytes) || document || bytes.empty());
  (void)api::read_log_request(bytes, 0);
  const auto planned = document.and_then([](const json::value& body) { return plan::plan_pod(body, {}, 0); });
  if (!planned) return;
  require(plan::decode(plan::encode(planned->plan)).has_value());
  require(jobs::read_record(jobs::to_line(jobs::make_spec(*planned, 0))).has_value());
}

void fuzz_quantity(std::string_view bytes) {
  if (const auto amount = k8s::quantity::parse(bytes))
    require(amount->floor() >= 0 && amount->ceil() - amount->floor() <= 1);
  (void)parse_time(bytes);
  if (const auto url = config::transfer_url::parse(cat("https://h/", bytes)))
    require(is_word(url->text(), "-._~:/?@!&+=%[]") && url->base_name().size() <= bytes.size());
  (void)config::without_signatures(bytes);
}

void fuzz_journal(std::string_view bytes) {
  journal::forward_reader lines(reader_of(bytes), 0);
  journal::log_formatter formatter({.timestamps = true}, 0);
  std::string log;
  rehearsed_pod pod(k8s::restart_policy::always);
  while (const auto line = lines.next()) {
    // The checksum would keep the fuzzer from what lies behind it.
    auto entry = journal::peek(*line);
    if (entry)
      entry->payload = line->substr(std::min(line->find('{'), line->size()), line->rfind('}') - line->find('{') + 1);
    if (!entry) continue;
    const auto written = journal::to_line(*entry);
    require(journal::from_line(std::string_view(written).substr(0, written.size() - 1)) == entry);
    formatter.take(*entry, log);
    if (auto state = journal::decode(entry->payload)) pod.hear(std::move(*state));
  }
  render(pod);
  (void)journal::latest_snapshot(reader_of(bytes), 0, bytes.size());
  if (auto stored = jobs::read_record(bytes)) render(rehearsed_pod(std::move(*stored)));
}

void fuzz_condor(std::string_view bytes) {
  rehearsed_pod pod(k8s::restart_policy::never, true);
  condor::ad_reader reader([&](const condor::ad& ad) {
    auto job = schedd::read_job(ad, "i").ad;
    job.id.clear();
    pod.see(job);
  });
  reader.feed(bytes);
  render(pod);
  (void)condor::read_job_ids(bytes, 3);
}

void fuzz_config(std::string_view bytes) { (void)config::parse(bytes, "fuzzed"); }

void fuzz_image(std::string_view bytes) {
  (void)image::read_sif(reader_of(bytes));
  (void)image::read_config(bytes);
  (void)image::read_variables_script(bytes);
  (void)image::read_manifest(bytes, {"amd64", {""}});
  (void)image::read_challenges(bytes);
  (void)image::registry_error_message(bytes);
  (void)k8s::image_name::parse(bytes);
  (void)shim::resolve_command({}, cat("\nOCI_ENTRYPOINT=", bytes));
  (void)shim::choose_account({.image_user = "a:b"}, {std::string(bytes), std::string(bytes)});
}

/// Feeds the bytes in pieces whose size the first of them gives, until `take` fails.
void feed_in_chunks(std::string_view bytes, const std::function<bool(std::string_view)>& take) {
  const auto size = read_big_endian(take_front(bytes, 1)) + 1;
  while (!bytes.empty()) {
    if (!take(take_front(bytes, size))) return;
  }
}

/// Each end of a link, behind its WebSocket.
void fuzz_link(std::string_view bytes) {
  std::vector<link::stream_ptr> streams;
  const auto daemon = std::make_shared<link::multiplexer>();
  const auto runner =
      std::make_shared<link::multiplexer>([&](link::stream_ptr opened) { streams.push_back(std::move(opened)); });
  streams.push_back(daemon->open(link::small_window).value());
  for (const auto& end : {daemon, runner}) {
    link::frame_reader frames(end == daemon);
    feed_in_chunks(bytes, [&](std::string_view chunk) {
      const auto found = frames.feed(chunk);
      require(!found || found->data.size() <= chunk.size());
      return found && end->take_input(found->data);
    });
  }
  (void)link::outcome_in(link::chunk{link::channel::outcome, std::string(bytes)});
  (void)stored::decode<link::request>(bytes);
}

void fuzz_spdy(std::string_view bytes) {
  links::spdy::frame_reader frames;
  feed_in_chunks(bytes, [&](std::string_view chunk) { return frames.feed(chunk).has_value(); });
  for (const auto& spoken : links::channels::for_commands) {
    links::channels::message_reader messages(spoken);
    feed_in_chunks(bytes, [&](std::string_view chunk) { return messages.feed(chunk).has_value(); });
  }
  (void)kubelet::read_forward_ports(bytes);
  (void)kubelet::read_command_options(bytes);
  (void)kubelet::read_log_options(bytes, rehearsed_pod::noon);
}

/// Each object of a watch is taken for a Pod, a Service and a Node.
void fuzz_watch(std::string_view bytes) {
  const auto read = [](const field& object) {
    (void)agent::read_pool(object);
    (void)agent::read_own_node(object);
    const auto pod = kubelet::read_bound_pod(object);
    const auto desired = kubelet::status_to_publish(pod, pod.published, kubelet::waiting_status(pod, "", ""), "i", 0);
    require(parse_json(to_text(kubelet::status_patch(pod.uid, pod.published, desired))).has_value());
    (void)kubelet::variables_of_service(object);
    (void)kubelet::with_our_settings(object.value().as_object(), {});
    return true;
  };
  // The reader would skip the object at any exception, and only a refusal is as it should be.
  const auto take = [&read](const field& object) {
    require(io::isolate_call("an object", [&] { (void)try_parse([&] { return read(object); }); }));
  };
  const k8s_client::watcher listener{.on_object = [&](const field& object, bool /*is_listed*/) { take(object); },
                                     .on_deletion = take};
  (void)k8s_client::watch_reader(listener, "1").feed(bytes);
}

void fuzz_pod(std::string_view bytes) {
  const auto object = k8s_client::parse_response(bytes);
  require(object || !parse_json(bytes));
  if (object) (void)try_parse([&] { return whole_pod::take_through_every_phase(*object); });
}

/// What a hop of the cluster's network does with a packet.
void fuzz_forwarding(std::string_view bytes) {
  const auto packet = net::parse_packet(bytes);
  const auto headers = net::headers_only(bytes);
  if (!packet || !packet->sender.is_v4()) return require(headers.empty());
  require(packet->is_error || net::parse_packet(headers).value().ends == packet->ends);

  auto ends = packet->ends.reversed();
  ends.source.address(net::address_from_number(1));
  std::string copy(packet->whole);
  net::translate(copy, *packet, ends);
  const auto offload = net::finish_for_kernel(copy, *packet, 1);
  require(net::parse_packet(copy).value().ends == ends && ipv4_packets::has_valid_checksums(copy, offload));
}

/// The bytes are packets one after the other, each as long as its header says.
void fuzz_reassembly(std::string_view bytes) {
  net::reassembler fragments;
  while (bytes.size() >= 4) {
    const std::string fragment(take_front(bytes, std::max(read_big_endian(bytes.substr(2, 2)), 1U)));
    const auto whole = fragments.add(fragment, {});
    if (!whole) continue;
    require(!net::is_fragment(*whole) && ipv4_packets::number_at(*whole, 2, 2) == whole->size());
    fuzz_forwarding(*whole);
  }
}

/// A packet from a pod, and each answer that the gateway can make of it.
void fuzz_packet(std::string_view bytes) {
  fuzz_forwarding(bytes);
  fuzz_reassembly(bytes);
  const auto packet = net::parse_packet(bytes);
  if (!packet) return;
  require(bytes.starts_with(packet->whole) && packet->whole.ends_with(packet->payload));
  require(net::headers_only(bytes).size() <= bytes.size());
  if (packet->is_error) return;
  require(!net::make_unreachable(*packet, net::unreachable::port).empty());
  if (packet->ends.transport != net::protocol::tcp) {
    require(net::make_datagram(packet->ends.reversed(), packet->payload).size() <= packet->whole.size());
    return;
  }
  const auto replayed = net::with_checksums(*packet);
  require(net::parse_packet(replayed).value().ends == packet->ends);
  if (packet->is_syn()) require(net::parse_packet(net::make_reset(*packet)).value().ends == packet->ends.reversed());
}

void follow_settings(const packet_link::pod_settings& settings) {
  std::vector<net::ipv4_range> ranges;
  for (const auto& text : settings.ranges) {
    if (const auto range = net::ipv4_range::parse(text)) ranges.push_back(*range);
  }
  const auto fewest = net::merged(ranges);
  for (const auto& each : ranges) require(net::contains(fewest, net::address_from_number(each.last())));
  (void)net::allows(settings.egress, net::address_from_number(0x0a010001), net::protocol::udp, 53);
}

/// Each message is read as every type.
void fuzz_packet_link(std::string_view bytes) {
  constexpr std::size_t queue_bytes = 2000;
  packet_link::fair_queue queue({.bytes = queue_bytes});
  const auto take = [&queue](const packet_link::message& next) {
    fuzz_forwarding(next.payload);
    if (const auto first = packet_link::read_opening(next.payload)) {
      require(packet_link::encode(*first).size() == next.payload.size());
      fuzz_forwarding(first->packet);
    }
    if (const auto answer = packet_link::read_route(next.payload))
      require(packet_link::read_route(packet_link::encode(*answer)).value().target == answer->target);
    if (const auto settings = stored::decode<packet_link::pod_settings>(next.payload)) follow_settings(*settings);
    (void)stored::decode<packet_link::introduction>(next.payload);
    queue.push(next.segment_size, packet_link::encode(next), {});
    require(queue.bytes() <= queue_bytes);
  };
  packet_link::message_reader reader(packet_link::max_packet_message);
  feed_in_chunks(bytes, [&](std::string_view chunk) { return reader.feed(chunk, take).has_value(); });
  (void)queue.take(SIZE_MAX, {});
  require(queue.empty());
}

void fuzz_resolver(std::string_view bytes) {
  const auto machines = runner::parse_resolv_conf(bytes);
  const auto pods = runner::with_pods_settings(runner::seen_through_gateway(machines), std::nullopt);
  require(runner::parse_resolv_conf(runner::write_resolv_conf(pods)) == pods);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const auto target = std::map<std::string, void (*)(std::string_view)>{
      {"http", fuzz_http},
      {"bodies", fuzz_bodies},
      {"quantity", fuzz_quantity},
      {"journal", fuzz_journal},
      {"condor", fuzz_condor},
      {"config", fuzz_config},
      {"image", fuzz_image},
      {"link", fuzz_link},
      {"spdy", fuzz_spdy},
      {"watch", fuzz_watch},
      {"pod", fuzz_pod},
      {"packet", fuzz_packet},
      {"packet_link", fuzz_packet_link},
      {"resolver",
       fuzz_resolver}}.at(io::variable("FUZZ_TARGET"));
  target({reinterpret_cast<const char*>(data), size});
  return 0;
}
