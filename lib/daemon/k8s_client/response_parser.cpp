#include "daemon/k8s_client/response_parser.hpp"

namespace interlink::k8s_client {
namespace {

/// Where the string that opens at `start` has ended.
std::size_t end_of_string(std::string_view text, std::size_t start) {
  for (auto at = start + 1; at < text.size(); ++at) {
    if (text[at] == '"') return at + 1;
    if (text[at] == '\\') ++at;
  }
  return text.size();
}

/// Only follows strings and brackets, so it needs no stack, and leaves all validation to the parser.
std::string without_free_form_values(std::string_view text) {
  std::string kept;
  kept.reserve(text.size());
  std::size_t depth = 0;
  std::size_t dropped_depth = 0;  // of the list or object that is being dropped; 0 if none is
  bool follows_managed_fields = false;
  for (std::size_t at = 0; at < text.size();) {
    const char first = text[at];
    const auto end = first == '"' ? end_of_string(text, at) : at + 1;
    const auto token = text.substr(at, end - at);
    at = end;

    const bool opens = first == '{' || first == '[';
    const bool closes = first == '}' || first == ']';
    if (opens) ++depth;
    const bool is_free_form = opens && (follows_managed_fields || depth > max_json_depth);
    if (is_free_form && dropped_depth == 0) {
      dropped_depth = depth;
      kept += "null";
    }
    if (dropped_depth == 0) kept += token;
    if (closes && depth == dropped_depth) dropped_depth = 0;
    if (closes && depth > 0) --depth;

    const bool leads_to_a_value = first == ':' || first == ' ';
    if (!leads_to_a_value) follows_managed_fields = token == R"("managedFields")";
  }
  return kept;
}

}  // namespace

result<json::value> parse_response(std::string_view text) { return parse_json(without_free_form_values(text)); }

}  // namespace interlink::k8s_client
