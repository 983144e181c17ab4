#include "daemon/planner/job.hpp"

#include "daemon/config/names.hpp"

namespace interlink::plan {

std::optional<std::string> submit_string(std::string_view text) {
  if (!config::fits_submit_file(text)) return std::nullopt;
  return cat("\"", replace_all(replace_all(text, "\"", "\\\""), "$", "$(DOLLAR)"), "\"");
}

}  // namespace interlink::plan
