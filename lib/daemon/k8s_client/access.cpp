#include "daemon/k8s_client/access.hpp"

#include "common/io/files.hpp"
#include "common/io/system.hpp"
#include "daemon/config/entry.hpp"

namespace interlink::k8s_client {
namespace {

using config::entry;

constexpr std::string_view account_directory = "/var/run/secrets/kubernetes.io/serviceaccount";
constexpr std::string_view renewal_extension = "htcondor-job.vk.io/renewal";
constexpr int renewal_version = 1;

std::string content_of(const std::string& path) {
  auto text = io::read_file(path);
  if (!text) throw validation_error(text.error().message);
  return std::move(*text);
}

std::string checked_token(std::string_view text, std::string_view place) {
  const auto token = trim(text);
  if (token.empty() || token.contains(' ') || has_control_characters(token))
    throw validation_error(cat(place, ": a token must be one word"));
  return std::string(token);
}

access from_the_pod() {
  const auto host = io::variable("KUBERNETES_SERVICE_HOST");
  const auto port = to_number<std::uint16_t>(io::variable("KUBERNETES_SERVICE_PORT"));
  if (host.empty() || !port)
    throw validation_error("this is no pod, since KUBERNETES_SERVICE_HOST is not set; give the path of a kubeconfig");
  const auto token_file = cat(account_directory, "/token");
  return {.server = {.secure = true, .host = host, .port = *port},
          .server_name = host,
          .authorities = content_of(cat(account_directory, "/ca.crt")),
          .token = checked_token(content_of(token_file), token_file)};
}

std::string url_of(const http_client::url& server) {
  return cat("https://", http_client::authority(server), server.target);
}

/// In the form of a kubeconfig's cluster, which is also how an exec plugin is told of it.
json::object cluster_of(const access& source) {
  json::object cluster;
  cluster["server"] = url_of(source.server);
  if (source.server_name != source.server.host) cluster["tls-server-name"] = source.server_name;
  if (!source.authorities.empty()) cluster["certificate-authority-data"] = to_base64(source.authorities);
  if (!source.verifies) cluster["insecure-skip-tls-verify"] = true;
  return cluster;
}

json::array named_list(std::string_view name, std::string_view key, json::object content) {
  json::object item;
  item["name"] = name;
  item[key] = std::move(content);
  json::array list;
  list.emplace_back(std::move(item));
  return list;
}

std::optional<entry> extension_of(const entry& source, std::string_view name) {
  for (const auto& item : source["extensions"].items()) {
    if (item["name"].line() == name) return item["extension"];
  }
  return std::nullopt;
}

std::optional<account_name> renewed_account_of(const entry& user) {
  const auto found = extension_of(user, renewal_extension);
  if (!found) return std::nullopt;
  const auto& renewal = *found;
  if (renewal["version"].number(renewal_version, 1, INT32_MAX) > renewal_version)
    renewal["version"].refuse("a later release has written this file");
  return account_name{renewal["namespace"].required_line(), renewal["serviceAccount"].required_line()};
}

/// Reads the cluster and the user of a kubeconfig's current context.
class kubeconfig_reader {
 public:
  explicit kubeconfig_reader(const std::string& path)
      : directory_(io::parent_of(path)), file_(content_of(path), path) {}

  access read() {
    const auto root = file_.root();
    const auto context = named(root["contexts"], root["current-context"])["context"];
    access found;
    const auto cluster = named(root["clusters"], context["cluster"])["cluster"];
    const auto user = named(root["users"], context["user"])["user"];
    refuse_unsupported(cluster, user);
    read_cluster(cluster, found);
    read_user(user, cluster, found);
    return found;
  }

 private:
  static entry named(const entry& list, const entry& name) {
    const auto wanted = name.required_line();
    for (const auto& item : list.items()) {
      if (item["name"].line() == wanted) return item;
    }
    name.refuse(cat("the file has no entry ", quote(wanted)));
  }

  /// kubectl writes some members though they are empty, and an empty one asks for nothing.
  static void refuse_unsupported(const entry& cluster, const entry& user) {
    if (!cluster["proxy-url"].text().empty())
      cluster["proxy-url"].refuse("is not supported; the daemon must reach the API server directly");
    constexpr std::string_view why = "is not supported; use token, tokenFile, client-certificate or exec";
    for (const auto* const key : {"username", "password", "as", "as-uid"}) {
      if (!user[key].text().empty()) user[key].refuse(why);
    }
    if (!user["as-groups"].items().empty()) user["as-groups"].refuse(why);
    for (const auto* const key : {"auth-provider", "as-user-extra"}) {
      if (!user[key].members().empty()) user[key].refuse(why);
    }
  }

  [[nodiscard]] std::string file_at(const entry& source) const {
    const auto path = source.line();
    auto text = io::read_file(path.starts_with('/') ? path : cat(directory_, "/", path));
    if (!text) source.refuse(text.error().message);
    return std::move(*text);
  }

  /// What stands in KEY-data, or else in the file that KEY names.
  [[nodiscard]] std::string pem_at(const entry& source, std::string_view key) const {
    const auto embedded = source[cat(key, "-data")];
    if (embedded.text().empty()) return source[key].line().empty() ? "" : file_at(source[key]);
    auto bytes = from_base64(join(split(embedded.text(), " \r\n"), ""));
    if (!bytes) embedded.refuse("is not base64");
    return std::move(*bytes);
  }

  void read_cluster(const entry& source, access& found) const {
    const auto server = http_client::parse_url(source["server"].required_line());
    if (!server || !server->secure) source["server"].refuse("must be an https:// URL");
    found.server = *server;
    if (found.server.target.ends_with('/')) found.server.target.pop_back();
    found.server_name = source["tls-server-name"].line(server->host);
    found.authorities = pem_at(source, "certificate-authority");
    found.verifies = !source["insecure-skip-tls-verify"].flag(false);
  }

  [[nodiscard]] exec_plugin read_plugin(const entry& source, const entry& cluster, const access& found) const {
    exec_plugin plugin{.api_version = source["apiVersion"].required_line(),
                       .install_hint = source["installHint"].text()};
    const bool is_known_version = plugin.api_version == "client.authentication.k8s.io/v1" ||
                                  plugin.api_version == "client.authentication.k8s.io/v1beta1";
    if (!is_known_version) source["apiVersion"].refuse("must be client.authentication.k8s.io/v1 or v1beta1");
    if (source["interactiveMode"].line() == "Always")
      source["interactiveMode"].refuse("cannot be Always, since the plugin gets no terminal");

    const auto command = source["command"].required_line();
    const bool lies_beside_the_file = command.contains('/') && !command.starts_with('/');
    plugin.arguments.push_back(lies_beside_the_file ? cat(directory_, "/", command) : command);
    for (const auto& each : source["args"].items()) plugin.arguments.push_back(each.text());
    for (const auto& each : source["env"].items())
      plugin.environment.push_back(cat(each["name"].required_line(), "=", each["value"].text()));

    json::object spec;
    spec["interactive"] = false;
    if (source["provideClusterInfo"].flag(false)) {
      auto described = cluster_of(found);
      const auto for_plugin = extension_of(cluster, "client.authentication.k8s.io/exec");
      if (for_plugin) described["config"] = for_plugin->object();
      spec["cluster"] = std::move(described);
    }
    const json::object info{{"apiVersion", plugin.api_version}, {"kind", "ExecCredential"}, {"spec", std::move(spec)}};
    plugin.environment.push_back("KUBERNETES_EXEC_INFO=" + to_text(info));
    return plugin;
  }

  void read_user(const entry& source, const entry& cluster, access& found) const {
    found.own = {pem_at(source, "client-certificate"), pem_at(source, "client-key")};
    if (const auto token = source["token"].text(); !token.empty()) found.token = checked_token(token, "token");
    if (const auto path = source["tokenFile"].line(); !path.empty())
      found.token = checked_token(file_at(source["tokenFile"]), path);
    found.renewed_account = renewed_account_of(source);
    // As in client-go, a plugin does not run if there is another credential.
    if (!found.token.empty() || !found.own.certificate.empty()) return;
    if (source["exec"].members().empty()) source.refuse("has none of token, tokenFile, client-certificate and exec");
    found.plugin = read_plugin(source["exec"], cluster, found);
  }

  std::string directory_;
  config::document file_;
};

}  // namespace

result<access> read_access(const std::string& kubeconfig) {
  auto found = try_parse([&] { return kubeconfig.empty() ? from_the_pod() : kubeconfig_reader(kubeconfig).read(); });
  if (!found) return fail("Kubernetes.Kubeconfig: " + found.error().message);
  return found;
}

std::string renewing_kubeconfig(const access& source, const account_name& account) {
  const json::object renewal{
      {"version", renewal_version}, {"namespace", account.namespace_name}, {"serviceAccount", account.name}};
  json::object user;
  user["token"] = source.token;
  user["extensions"] = named_list(renewal_extension, "extension", renewal);
  json::object file{{"apiVersion", "v1"}, {"kind", "Config"}, {"current-context", "node"}};
  file["clusters"] = named_list("cluster", "cluster", cluster_of(source));
  file["users"] = named_list("node", "user", std::move(user));
  file["contexts"] = named_list("node", "context", {{"cluster", "cluster"}, {"user", "node"}});
  return to_text(file) + "\n";
}

}  // namespace interlink::k8s_client
