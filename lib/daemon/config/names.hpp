#pragma once

#include "daemon/config/settings.hpp"

/// What Kubernetes and HTCondor accept as names.
namespace interlink::config {

/// A DNS subdomain in lower case, such as a node's name.
bool is_dns_name(std::string_view text);
/// NAME or DOMAIN/NAME: the key of a label or taint, or the name of a resource.
bool is_qualified_name(std::string_view text);
/// Possibly empty.
bool is_label_value(std::string_view text);
/// The name of a ClassAd attribute.
bool is_attribute_name(std::string_view text);
/// Whether a submit file can carry the text as a string in which no macro is expanded.
bool fits_submit_file(std::string_view text);
/// The name under which HTCondor puts an input file or URL into the job's directory.
std::string_view arrival_name(std::string_view input);
/// Whether HTCondor or the runner needs that name in the job's directory.
bool is_reserved_file_name(std::string_view name);
/// What Kubernetes would have against the taint.
std::optional<std::string> taint_error(const taint& given);

}  // namespace interlink::config
