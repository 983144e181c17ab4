#include "daemon/k8s_client/access.hpp"

#include "common/io/files.hpp"
#include "common/io/system.hpp"
#include "daemon/config/entry.hpp"

namespace interlink::k8s_client {
namespace {

using config::entry;

constexpr std::string_view account_directory = "/var/run/secrets/kubernetes.io/serviceaccount";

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

/// Reads the cluster and the user of a kubeconfig's current context.
class kubeconfig_reader {
 public:
  explicit kubeconfig_reader(const std::string& path)
      : directory_(io::parent_of(path)), file_(content_of(path), path) {}

  access read() {
    const auto root = file_.root();
    const auto context = named(root["contexts"], root["current-context"])["context"];
    access found;
    read_cluster(named(root["clusters"], context["cluster"])["cluster"], found);
    read_user(named(root["users"], context["user"])["user"], found);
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

  static void refuse_any_of(const entry& source, std::initializer_list<std::string_view> keys, std::string_view why) {
    for (const auto key : keys) {
      if (source[key]) source[key].refuse(why);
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
    if (!embedded) return source[key] ? file_at(source[key]) : "";
    auto bytes = from_base64(join(split(embedded.text(), " \r\n"), ""));
    if (!bytes) embedded.refuse("is not base64");
    return std::move(*bytes);
  }

  void read_cluster(const entry& source, access& found) const {
    refuse_any_of(source, {"proxy-url"}, "is not supported; the daemon must reach the API server directly");
    const auto server = http_client::parse_url(source["server"].required_line());
    if (!server || !server->secure) source["server"].refuse("must be an https:// URL");
    found.server = *server;
    if (found.server.target.ends_with('/')) found.server.target.pop_back();
    found.server_name = source["tls-server-name"].line(server->host);
    found.authorities = pem_at(source, "certificate-authority");
    found.verifies = !source["insecure-skip-tls-verify"].flag(false);
  }

  void read_user(const entry& source, access& found) const {
    refuse_any_of(source,
                  {"exec", "auth-provider", "username", "password", "as", "as-uid", "as-groups", "as-user-extra"},
                  "is not supported; use token, tokenFile or client-certificate");
    found.own = {pem_at(source, "client-certificate"), pem_at(source, "client-key")};
    if (source["token"]) found.token = checked_token(source["token"].text(), "token");
    if (source["tokenFile"]) found.token = checked_token(file_at(source["tokenFile"]), source["tokenFile"].line());
    if (found.token.empty() && found.own.certificate.empty())
      source.refuse("has none of token, tokenFile and client-certificate");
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

}  // namespace interlink::k8s_client
