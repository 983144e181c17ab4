#pragma once

#include "condor/client.hpp"
#include "pods/table.hpp"

namespace interlink::pods {

/// How the last attempt to reach the schedd went.
struct schedd_state {
  bool reachable = true;
  timestamp checked = 0;
  timestamp since = 0;
  std::string problem;
};

/// What the parts of the pod service share.
struct context {
  const config::settings& site;
  condor::client& tools;
  store& disk;
  table pods{disk};
  schedd_state schedd;
  std::uint32_t queries = 0;  // how many queue queries have begun
  os::bell query_soon;
  bool stopping = false;
};

}  // namespace interlink::pods
