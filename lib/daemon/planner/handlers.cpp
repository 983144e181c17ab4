#include "daemon/planner/handlers.hpp"

namespace interlink::k8s {
namespace {

std::uint16_t read_port(const field& source, const field& ports) {
  if (!source) source.refuse("is required");
  if (!source.value().is_string()) return static_cast<std::uint16_t>(source.number(0, 1, 65535));
  const auto name = source.text();
  for (const auto& port : ports.items()) {
    if (port["name"].text() == name) return static_cast<std::uint16_t>(port["containerPort"].number(0, 1, 65535));
  }
  return to_number<std::uint16_t>(name).value_or(0);
}

/// Text that goes into an HTTP request, where a line break would start another header.
std::string wire_text(const field& source) {
  auto text = source.text();
  if (has_control_characters(text) || text.size() > 8192) source.refuse("must be one line of at most 8192 bytes");
  return text;
}

handler read_http(const field& source, const field& ports) {
  if (source["protocol"].text("HTTP1") != "HTTP1") source["protocol"].refuse("only HTTP1 is supported");
  const bool secure = source["scheme"].choice({"HTTP", "HTTPS"}) == "HTTPS";
  handler found{.kind = secure ? mechanism::https : mechanism::http, .host = wire_text(source["host"])};
  found.port = read_port(source["port"], ports);
  found.path = wire_text(source["path"]);
  for (const auto& item : source["httpHeaders"].items()) {
    found.headers.push_back({wire_text(item["name"]), wire_text(item["value"])});
    if (!is_word(found.headers.back().name, "-_")) item["name"].refuse("is not a header name");
  }
  return found;
}

handler read_handler(const field& source, const field& ports) {
  if (const auto exec = source["exec"]) {
    handler found{.kind = mechanism::exec, .command = exec["command"].texts()};
    if (found.command.empty()) exec["command"].refuse("is required");
    return found;
  }
  if (const auto http = source["httpGet"]) return read_http(http, ports);
  if (const auto tcp = source["tcpSocket"]) {
    return {.kind = mechanism::tcp, .host = wire_text(tcp["host"]), .port = read_port(tcp["port"], ports)};
  }
  if (const auto grpc = source["grpc"]) {
    if (grpc["mode"].text("Plaintext") != "Plaintext") grpc["mode"].refuse("only Plaintext is supported");
    return {.kind = mechanism::grpc, .port = read_port(grpc["port"], ports), .path = wire_text(grpc["service"])};
  }
  if (const auto sleep = source["sleep"]) {
    return {.kind = mechanism::sleep, .seconds = static_cast<int>(sleep["seconds"].number(0))};
  }
  source.refuse("names no action");
}

int positive(const field& source, int fallback) {
  const auto value = static_cast<int>(source.number(0));
  return value > 0 ? value : fallback;
}

}  // namespace

std::optional<probe> read_probe(const field& source, const field& ports) {
  if (!source) return std::nullopt;
  probe found{.action = read_handler(source, ports)};
  if (found.action.kind == mechanism::sleep) source["sleep"].refuse("is for hooks, not probes");
  found.initial_delay = positive(source["initialDelaySeconds"], found.initial_delay);
  found.timeout = positive(source["timeoutSeconds"], found.timeout);
  found.period = positive(source["periodSeconds"], found.period);
  found.success_threshold = positive(source["successThreshold"], found.success_threshold);
  found.failure_threshold = positive(source["failureThreshold"], found.failure_threshold);
  if (const auto grace = source["terminationGracePeriodSeconds"]) found.grace_period = grace.number(0);
  return found;
}

std::optional<handler> read_hook(const field& source, const field& ports) {
  if (!source) return std::nullopt;
  auto found = read_handler(source, ports);
  if (found.kind == mechanism::tcp || found.kind == mechanism::grpc) source.refuse("must be exec, httpGet or sleep");
  return found;
}

}  // namespace interlink::k8s
