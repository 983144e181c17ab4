#include "daemon/config/settings.hpp"

namespace interlink::config {

htcondor_settings settings::htcondor_for(const access_point& entry) const {
  auto tools = htcondor;
  // Any other credential or method could make the daemon somebody else to this schedd.
  if (!entry.token_file.empty()) {
    tools = {.config_file = htcondor.config_file,
             .collector_host = htcondor.collector_host,
             .schedd_host = htcondor.schedd_host,
             .schedd_name = htcondor.schedd_name,
             .auth_method = "IDTOKENS",
             .token_file = entry.token_file,
             .tool_debug = htcondor.tool_debug};
  }
  if (!entry.schedd.empty()) {
    tools.collector_host = entry.collector;
    tools.schedd_host = entry.schedd;
    tools.schedd_name.clear();
  }
  return tools;
}

}  // namespace interlink::config
