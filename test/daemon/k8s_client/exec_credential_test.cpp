#include "common/io/files.hpp"
#include "common/io/task_group.hpp"
#include "daemon/k8s_client/credential_source.hpp"
#include "daemon/k8s_client/token_renewal.hpp"
#include "support/fake_api_server.hpp"
#include "support/property.hpp"
#include "support/scratch.hpp"

using namespace interlink;

namespace {

constexpr std::string_view exec_version = "client.authentication.k8s.io/v1";

std::string exec_output(std::string_view status) {
  return cat(R"({"kind":"ExecCredential","apiVersion":")", exec_version, R"(","status":{)", status, "}}");
}

/// A kubeconfig whose plugin lies beside it, and counts its runs.
struct plugin_site {
  explicit plugin_site(std::string_view script, std::string_view more = "") {
    REQUIRE(io::write_file(directory / "login", cat("#!/bin/sh\ncd \"$PLACE\"; echo >>runs\n", script, "\n"), 0700));
    const auto user = cat("exec: {apiVersion: ", exec_version, ", command: ./login, args: ['a b'], ", more,
                          "env: [{name: PLACE, value: '", directory.path(), "'}]}");
    REQUIRE(io::write_file(path, cat("current-context: c\ncontexts: [{name: c, context: {cluster: k, user: u}}]\n",
                                     "clusters: [{name: k, cluster: {server: 'https://h'}}]\n",
                                     "users: [{name: u, user: {", user, "}}]\n")));
  }

  [[nodiscard]] k8s_client::exec_plugin plugin() const { return k8s_client::read_access(path).value().plugin.value(); }
  [[nodiscard]] std::size_t runs() const { return io::read_file(directory / "runs").value().size(); }
  void print(std::string_view status) const { REQUIRE(io::write_file(directory / "printed", exec_output(status))); }

  scratch directory;
  std::string path = directory / "config";
};

task<> get_credentials_once(k8s_client::credential_source* source) {
  const auto found = co_await source->get(false);
  CHECK(found);
}

}  // namespace

TEST_CASE("an exec plugin runs once for all callers, and again after an expiry or a refusal") {
  const plugin_site site("cat printed");
  site.print(R"("token":"first")");
  k8s_client::kubeconfig_source source(site.path, k8s_client::read_access(site.path).value(), 0s);
  io::task_group callers;
  for (int each = 0; each < 5; ++each) callers.spawn("a test", get_credentials_once(&source));
  io::run(callers.join());
  site.print(R"("token":"second","expirationTimestamp":"2001-01-01T00:00:00Z")");
  CHECK(io::run(source.get(false)).value().token == "first");
  CHECK(site.runs() == 1);

  CHECK(io::run(source.get(true)).value().token == "second");
  site.print(R"("token":"third","expirationTimestamp":"2201-01-01T00:00:00Z")");
  CHECK(io::run(source.get(false)).value().token == "third");
  CHECK(io::run(source.get(false)).value().token == "third");
  CHECK(site.runs() == 3);
}

TEST_CASE("an exec plugin that fails is not run for every request") {
  const plugin_site site("echo not logged in >&2; exit 1");
  k8s_client::kubeconfig_source source(site.path, k8s_client::read_access(site.path).value(), 1h);
  for (const bool was_refused : {false, true})
    CHECK(io::run(source.get(was_refused)).error().message.contains("not logged in"));
  CHECK(site.runs() == 1);
}

TEST_CASE("an exec plugin gets its arguments, and the cluster if it asks") {
  const plugin_site site(R"(echo "$1 $KUBERNETES_EXEC_INFO" >&2; exit 1)", "provideClusterInfo: true, ");
  const auto message = io::run(k8s_client::run_exec_plugin(site.plugin())).error().message;
  CHECK(message.contains("a b {"));
  CHECK(message.contains(R"("spec":{"interactive":false,"cluster":{"server":"https://h:443"}})"));
}

TEST_CASE("an exec plugin is bounded, and its output is in no message") {
  const auto failure = [](std::string_view script, duration limit = 60s) {
    const plugin_site site(script);
    return io::run(k8s_client::run_exec_plugin(site.plugin(), limit)).error().message;
  };
  CHECK(failure("exec sleep 600", 50ms).contains("did not finish in time"));
  CHECK(failure("head -c 300000 /dev/zero").contains("printed too much"));
  CHECK_FALSE(failure("echo hidden; exit 1").contains("hidden"));
  CHECK_FALSE(failure("echo hidden").contains("hidden"));
  const k8s_client::exec_plugin missing{.arguments = {"no-such-plugin"}, .install_hint = "install\nit"};
  CHECK(io::run(k8s_client::run_exec_plugin(missing)).error().message.ends_with("install it"));
  const plugin_site interactive("", "interactiveMode: Always, ");
  CHECK(k8s_client::read_access(interactive.path).error().message.contains("interactiveMode"));
}

TEST_CASE("an exec plugin's output is taken only if it is a whole credential") {
  for (const auto* status : {"", R"("token":"a\r\nb")", R"("clientKeyData":"k")", R"("token":7)",
                             R"("token":"t","expirationTimestamp":"soon")"})
    CHECK_FALSE(k8s_client::parse_exec_credential(exec_output(status), exec_version));
  const auto whole = exec_output(R"("token":"t")");
  CHECK_FALSE(k8s_client::parse_exec_credential(whole, "client.authentication.k8s.io/v1beta1"));
  for_all([&] {
    auto damaged = whole;
    damaged[*rc::gen::inRange<std::size_t>(0, whole.size())] = *rc::gen::arbitrary<char>();
    const auto found = k8s_client::parse_exec_credential(damaged, exec_version);
    if (found) RC_ASSERT(found->token.size() == 1 && !has_control_characters(found->token));
  });
}

TEST_CASE("the kubeconfig that join writes keeps all but its token through a renewal") {
  const scratch directory;
  const auto path = directory / "kubeconfig";
  const k8s_client::account_name account{"interlink", "htcondor-node"};
  k8s_client::access written{.server = {.secure = true, .host = "::1", .port = 6443, .target = "/k"},
                             .server_name = "api",
                             .authorities = "PEM\n",
                             .token = "old",
                             .renewed_account = account};
  REQUIRE(io::write_file(path, k8s_client::renewing_kubeconfig(written, account)));
  fake_api_server server;
  k8s_client::client api(server, 1);
  const std::string tokens = "/api/v1/namespaces/interlink/serviceaccounts/htcondor-node/token";
  server.always("POST", tokens, fake_api_server::outage());
  CHECK_FALSE(io::run(k8s_client::renew_kubeconfig(&api, path)));
  CHECK(k8s_client::read_access(path).value() == written);

  const auto granted = parse_json(R"({"spec":{"expirationSeconds":7200},"status":{"token":"new"}})").value();
  server.always("POST", tokens, fake_api_server::ok(granted));
  CHECK(io::run(k8s_client::renew_kubeconfig(&api, path)).value() == 1h);
  written.token = "new";
  CHECK(k8s_client::read_access(path).value() == written);

  const auto later = replace_all(io::read_file(path).value(), R"("version":1)", R"("version":2)");
  REQUIRE(io::write_file(path, later));
  CHECK(k8s_client::read_access(path).error().message.contains("a later release"));
}
