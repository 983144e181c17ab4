#include "plan/job.hpp"

namespace interlink::plan {

std::optional<std::string> submit_string(std::string_view text) {
  // HTCondor reads the text again after it has replaced $(DOLLAR).
  const bool expands = text.contains("$$") || lowercase(text).contains("$(dollar");
  if (expands || has_control_characters(text) || text.contains("\\\"") || text.ends_with('\\')) return std::nullopt;
  return cat("\"", replace_all(replace_all(text, "\"", "\\\""), "$", "$(DOLLAR)"), "\"");
}

}  // namespace interlink::plan
