#include "daemon/frontends/kubelet/server/requests.hpp"

#include "common/http_client/url.hpp"

namespace interlink::kubelet {
namespace {

using query_items = std::vector<std::pair<std::string, std::string>>;

query_items items_of(std::string_view query) {
  auto items = http_client::parse_query(query);
  if (!items) throw validation_error("the query is malformed");
  return std::move(*items);
}

bool is_set(std::string_view value) { return value != "0" && lowercase(value) != "false"; }

std::int64_t number_from(std::string_view name, std::string_view value, std::int64_t minimum) {
  const auto number = to_number(value);
  if (!number || *number < minimum) throw validation_error(cat(name, ": must be a whole number of at least ", minimum));
  return *number;
}

timestamp since_from(std::string_view name, std::string_view value, timestamp now) {
  if (name == "sinceSeconds") return now - (std::min(number_from(name, value, 1), now / one_second) * one_second);
  const auto time = parse_time(value);
  if (!time) throw validation_error("sinceTime: must be a time in RFC 3339");
  return *time;
}

}  // namespace

result<pods::log_request> read_log_options(std::string_view query, timestamp now) {
  return try_parse([&] {
    pods::log_request parsed;
    bool has_since = false;
    for (const auto& [name, value] : items_of(query)) {
      if (name == "follow") parsed.follow = is_set(value);
      if (name == "previous") parsed.previous = is_set(value);
      if (name == "timestamps") parsed.options.timestamps = is_set(value);
      if (name == "limitBytes") parsed.options.bytes = number_from(name, value, 1);
      if (name == "tailLines") {
        parsed.options.tail = number_from(name, value, 0);
        parsed.from_the_end = parsed.options.tail == 0;
      }
      if (name == "sinceSeconds" || name == "sinceTime") {
        if (std::exchange(has_since, true))
          throw validation_error("at most one of sinceSeconds and sinceTime may be given");
        parsed.options.since = since_from(name, value, now);
      }
      if (name == "stream" && value != "All")
        throw validation_error("stream: a container's stdout and stderr are one stream here");
    }
    return parsed;
  });
}

result<command_options> read_command_options(std::string_view query) {
  return try_parse([&] {
    command_options parsed;
    auto& streams = parsed.streams;
    for (const auto& [name, value] : items_of(query)) {
      if (name == "command") parsed.command.push_back(value);
      if (name == "input") streams.input = is_set(value);
      if (name == "output") streams.output = is_set(value);
      if (name == "error") streams.errors = is_set(value);
      if (name == "tty") streams.terminal = is_set(value);
    }
    // A terminal has one output.
    if (streams.terminal) streams.errors = false;
    if (!streams.input && !streams.output && !streams.errors)
      throw validation_error("one of stdin, stdout and stderr is needed");
    return parsed;
  });
}

result<std::vector<std::uint16_t>> read_forward_ports(std::string_view query) {
  constexpr std::size_t max_ports = links::channels::max_channels / 2;
  return try_parse([&] {
    std::vector<std::uint16_t> ports;
    for (const auto& [name, value] : items_of(query)) {
      if (name != "port") continue;
      for (const auto& text : split(value, ",")) {
        ports.push_back(to_number<std::uint16_t>(text).value_or(0));
        if (ports.back() == 0) throw validation_error(cat("port: ", quote(text), " is not from 1 to 65535"));
      }
    }
    if (ports.empty() || ports.size() > max_ports)
      throw validation_error(cat("port: from 1 to ", max_ports, " are needed"));
    return ports;
  });
}

}  // namespace interlink::kubelet
