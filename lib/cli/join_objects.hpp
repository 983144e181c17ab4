#pragma once

#include "daemon/config/settings.hpp"
#include "daemon/k8s_client/access.hpp"

/// The objects that `join` makes in the cluster. No IO.
namespace interlink::cli {

/// conf/chart/templates/access.yaml, which the build puts into the program.
std::string_view access_template();

/// Fills in the few forms of Helm's language that that file uses, and refuses any other. An empty value is false.
result<std::string> render_access_template(std::string_view text, const string_map& variables);

/// With the labels by which `leave` finds what `join` has made.
json::object labelled_for_node(json::object object, std::string_view node);
/// The account and its rights, in the order in which they are to be made: the chart's, and the right to renew its own
/// token.
result<std::vector<json::object>> objects_to_join(const config::settings& config,
                                                  const k8s_client::account_name& account, const strings& former_nodes);
/// The API's path for objects of this kind, in its namespace. Throws `validation_error`.
std::string collection_path_of(const field& object);

}  // namespace interlink::cli
