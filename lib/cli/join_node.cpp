#include "cli/join_node.hpp"

#include <fcntl.h>
#include <grp.h>
#include <unistd.h>

#include "cli/daemon_user.hpp"
#include "cli/join_approve.hpp"
#include "cli/join_objects.hpp"
#include "cli/terminal.hpp"
#include "common/io/files.hpp"
#include "daemon/frontends/kubelet/node/issued_certificate.hpp"
#include "daemon/frontends/kubelet/node/node_certificate.hpp"
#include "daemon/k8s_client/signing_requests.hpp"
#include "daemon/k8s_client/token_renewal.hpp"

namespace interlink::cli {
namespace {

constexpr std::string_view usual_kubeconfig = "/var/lib/interlink-htcondor/kubeconfig";

/// That user could put links where the files go, so root writes nothing there with its own rights.
result<> as_daemon_user(const daemon_user& user, const std::function<result<>()>& work) {
  if (geteuid() == user.uid) return work();
  const auto own_group = getegid();
  const bool has_switched = setgroups(0, nullptr) == 0 && setegid(user.gid) == 0 && seteuid(user.uid) == 0;
  auto done = has_switched ? work() : result<>(io::system_failure("become the user", cat(user.uid)));
  if (seteuid(0) != 0 || setegid(own_group) != 0) return io::system_failure("become the user", "0");
  return done;
}

result<> prepare_credential_files(const config::settings& config) {
  if (auto made = io::make_directories(config.data_directory); !made) return made;
  const auto& path = config.kubernetes->kubeconfig;
  if (faccessat(AT_FDCWD, io::parent_of(path).c_str(), W_OK | X_OK, AT_EACCESS) != 0) {
    return fail(cat("Kubernetes.Kubeconfig: the daemon renews this file, but its user cannot write in ",
                    io::parent_of(path), "; choose a path such as ", usual_kubeconfig));
  }
  if (!io::exists(path)) return {};
  const auto present = k8s_client::read_access(path);
  if (present && present->renewed_account) return {};
  return fail(cat("Kubernetes.Kubeconfig: ", path, " is not a file that `join` has written; move it away"));
}

std::string path_of_joined_object(const json::value& object) {
  const field top(object, "");
  return cat(collection_path_of(top), "/", http_client::escape(top["metadata"]["name"].text()));
}

/// Makes the object, or puts it in the place of the one of its name.
task<result<>> put_joined_object(k8s_client::client* api, json::object object) {
  const json::value wanted = object;
  const field top(wanted, "");
  const auto subject = cat(top["kind"].text(), " ", top["metadata"]["name"].text());
  const auto path = path_of_joined_object(wanted);
  auto outcome = co_await api->get(path);
  const bool is_new = !outcome && outcome.error().kind == fault::not_found;
  if (is_new) {
    outcome = co_await api->create(collection_path_of(top), object);
  } else if (outcome) {
    const auto release = try_parse([&] {
      const auto metadata = field(*outcome, "")["metadata"];
      object["metadata"].as_object()["resourceVersion"] = metadata["resourceVersion"].text();
      return metadata["annotations"]["meta.helm.sh/release-name"].text();
    });
    if (release && !release->empty())
      co_return fail(cat("the ", subject, " belongs to the Helm release ", *release, "; choose another Node.Name"));
    outcome = co_await api->replace(path, object);
  }
  if (!outcome) co_return fail(cat("cannot write the ", subject, ": ", outcome.error().message), outcome.error().kind);
  print(cat(is_new ? "made the " : "updated the ", subject, "\n"));
  co_return result<>();
}

/// One that exists gets no labels, so `leave` leaves it.
task<result<>> make_joined_namespace(k8s_client::client* api, std::string name, std::string node) {
  const auto present = co_await api->get("/api/v1/namespaces/" + name);
  if (present) co_return result<>();
  json::object object{{"apiVersion", "v1"}, {"kind", "Namespace"}};
  object["metadata"].emplace_object()["name"] = name;
  co_return co_await put_joined_object(api, labelled_for_node(std::move(object), node));
}

task<result<>> put_joined_objects(k8s_client::client* api, std::vector<json::object> objects) {
  constexpr int max_tries = 5;
  for (const auto& each : objects) {
    auto written = co_await put_joined_object(api, each);
    // A controller writes a policy's status.
    for (int tries = 1; !written && written.error().kind == fault::conflict && tries < max_tries; ++tries)
      written = co_await put_joined_object(api, each);
    if (!written) co_return written;
  }
  co_return result<>();
}

/// Removes what an earlier run has made for the certificate, and `kept` lacks.
task<result<>> remove_certificate_objects(k8s_client::client* api, config::settings config,
                                          k8s_client::account_name account, std::vector<json::object> kept) {
  config.kubernetes->node_certificate = true;
  const auto all = objects_to_join(config, account, {});
  if (!all) co_return std::unexpected(all.error());
  for (const auto& each : *all) {
    const auto path = path_of_joined_object(each);
    if (std::ranges::contains(kept, path, path_of_joined_object)) continue;
    // A cluster that has no such kind answers without a Status, so only an object that is seen is removed.
    const auto present = co_await api->get(path);
    if (!present) continue;
    const auto removed = co_await api->remove(path, {});
    if (!removed) co_return std::unexpected(removed.error());
    print(cat("removed ", path, "\n"));
  }
  co_return result<>();
}

task<result<tls::identity>> issue_node_certificate(k8s_client::client* api, std::string node, duration limit) {
  const auto pending = co_await k8s_client::request_certificate(api, node);
  if (!pending) co_return std::unexpected(pending.error());
  const auto approved = co_await k8s_client::approve_request(api, pending->object);
  // Where an administrator asks, the cluster may have approved it first.
  if (!approved && approved.error().kind != fault::conflict) co_return std::unexpected(approved.error());
  co_return co_await k8s_client::await_certificate(api, *pending, steady_now() + limit);
}

/// A cluster can sign the certificate, and yet not take its holder for a node.
task<result<>> try_node_certificate(k8s_client::endpoint* server, tls::identity own, std::string node) {
  const auto as_node = k8s_client::open_endpoint_as(*server, [&own] { return result<tls::identity>(own); });
  k8s_client::client api(*as_node, 1);
  const auto found = co_await get_virtual_node(&api, node);
  co_return found.transform([](const json::value& /*object*/) {});
}

task<result<tls::identity>> get_working_certificate(k8s_client::endpoint* server, std::string node, duration limit) {
  k8s_client::client api(*server, 1);
  auto own = co_await issue_node_certificate(&api, node, limit);
  auto works = own.transform([](const tls::identity& /*issued*/) {});
  if (own) works = co_await try_node_certificate(server, *own, node);
  if (works) co_return own;
  co_return fail(cat("cannot get the node's certificate: ", works.error().message,
                     "\nIf the cluster signs none for kubelets, set Kubernetes.NodeCertificate to false."));
}

result<> check_joined_config(const config::settings& config) {
  if (!config.kubernetes || config.kubernetes->kubeconfig.empty())
    return fail(
        cat("the config file must say where the credential goes: Kubernetes: {Kubeconfig: ", usual_kubeconfig, "}"));
  constexpr std::size_t max_label_value = 63;
  if (config.node.name.size() > max_label_value) return fail("Node.Name: must have at most 63 characters");
  return {};
}

}  // namespace

task<result<>> join_node(k8s_client::endpoint* server, const config::settings* config, join_request request) {
  const auto user = check_joined_config(*config).and_then([&] { return find_daemon_user(config->data_directory); });
  if (!user) co_return std::unexpected(user.error());
  const auto& node = config->node.name;
  const k8s_client::account_name account{request.namespace_name, node + "-node"};
  const auto objects = as_daemon_user(*user, [&] { return prepare_credential_files(*config); }).and_then([&] {
    return objects_to_join(*config, account, request.former_nodes);
  });
  if (!objects) co_return std::unexpected(objects.error());

  k8s_client::client api(*server, 1);
  auto names = request.former_nodes;
  names.push_back(node);
  for (const auto& name : names) {
    const auto found = co_await get_virtual_node(&api, name);
    if (!found) co_return std::unexpected(found.error());
  }
  // This comes first, so that a cluster which signs none keeps the rights that a running daemon has.
  const bool has_certificate = config->kubernetes->node_certificate.value_or(true);
  result<tls::identity> own;
  if (has_certificate) own = co_await get_working_certificate(server, node, request.signing_timeout);
  if (!own) co_return std::unexpected(own.error());

  auto made = co_await make_joined_namespace(&api, account.namespace_name, node);
  if (made) made = co_await put_joined_objects(&api, *objects);
  if (made && !has_certificate) made = co_await remove_certificate_objects(&api, *config, account, *objects);
  if (!made) co_return made;
  const auto token = co_await k8s_client::request_account_token(&api, account);
  if (!token) co_return fail("cannot get the account's token: " + token.error().message);

  auto credential = server->present_access();
  credential.token = token->token;
  const auto& path = config->kubernetes->kubeconfig;
  const auto written = as_daemon_user(*user, [&] {
    result<> saved;
    if (has_certificate) saved = kubelet::save_issued_certificate(kubelet::node_certificate_path(*config), *own);
    return saved.and_then([&] { return io::replace_file(path, k8s_client::renewing_kubeconfig(credential, account)); });
  });
  if (written) print(cat("wrote ", path, "; the daemon is the node ", node, " from its next start\n"));
  co_return written;
}

}  // namespace interlink::cli
