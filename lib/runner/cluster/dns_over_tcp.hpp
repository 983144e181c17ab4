#pragma once

#include "common/io/stream.hpp"

namespace interlink::cluster {

/// Gives the answer to a query, or an empty one.
using dns_resolver = std::function<task<std::string>(std::string query)>;

/// Answers the queries on one connection in turn, until it ends, is idle, or a query gets no answer.
task<> serve_dns_over_tcp(io::stream caller, dns_resolver resolve);

/// One query, on a connection that is then closed. Empty if there is no answer.
task<std::string> ask_over_tcp(io::stream server, std::string query);

}  // namespace interlink::cluster
