#include "common/io/files.hpp"
#include "daemon/k8s_client/access.hpp"
#include "daemon/k8s_client/watch.hpp"
#include "support/pieces.hpp"
#include "support/property.hpp"
#include "support/scratch.hpp"

using namespace interlink;

namespace {

std::string watch_event(std::string_view type, std::size_t version) {
  return cat(R"({"type":")", type, R"(","object":{"metadata":{"resourceVersion":")", version, "\"}}}\n");
}

k8s_client::watcher noting_in(strings& seen) {
  return {.on_object = [&seen](const field& /*object*/, bool /*is_listed*/) { seen.emplace_back("MODIFIED"); },
          .on_deletion = [&seen](const field& /*object*/) { seen.emplace_back("DELETED"); }};
}

result<k8s_client::access> access_with(std::string_view user,
                                       std::string_view cluster = "server: 'https://h:6443/k/'") {
  const scratch directory;
  REQUIRE(io::write_file(directory / "token", "rotating\r\n"));
  REQUIRE(
      io::write_file(directory / "config",
                     cat("current-context: c\ncontexts: [{name: c, context: {cluster: k, user: u}}]\n",
                         "clusters: [{name: k, cluster: {", cluster, "}}]\nusers: [{name: u, user: {", user, "}}]\n")));
  return k8s_client::read_access(directory / "config");
}

}  // namespace

TEST_CASE("a watch tells each event once, and resumes after the last whole one") {
  for_all(
      [] {
        const auto types =
            *rc::gen::container<strings>(rc::gen::element<std::string>("MODIFIED", "DELETED", "BOOKMARK"));
        std::string wire;
        for (std::size_t version = 0; const auto& type : types) wire += watch_event(type, ++version);
        wire += watch_event("DELETED", 999).substr(0, *rc::gen::inRange<std::size_t>(0, 60));

        strings seen;
        const auto listener = noting_in(seen);
        k8s_client::watch_reader reader(listener, "0");
        for (const auto& chunk : in_chunks(wire)) RC_ASSERT(reader.feed(chunk).has_value());
        auto expected = types;
        std::erase(expected, "BOOKMARK");
        RC_ASSERT(seen == expected);
        RC_ASSERT(reader.version() == cat(types.size()));
      },
      50);
}

TEST_CASE("a watch that has expired, or cannot be read, takes a new list") {
  strings seen;
  const auto listener = noting_in(seen);
  for (const auto* line : {R"({"type":"ERROR","object":{"code":410,"message":"too old"}})", "<html>", "[]"}) {
    INFO(line);
    CHECK(k8s_client::watch_reader(listener, "1").feed(cat(line, "\n")).error().kind != fault::unavailable);
  }
  CHECK(seen.empty());
}

TEST_CASE("a kubeconfig's files lie beside it, and its data may be wrapped") {
  const auto found = access_with("tokenFile: token").value();
  CHECK((found.token == "rotating" && found.server.port == 6443 && found.server.target == "/k" && found.verifies));
  CHECK(access_with("client-certificate-data: \"Y2Vy\\ndA==\", client-key: token").value().own.certificate == "cert");
}

TEST_CASE("a kubeconfig's empty members ask for nothing") {
  const auto found = access_with(
      "token: t, as-user-extra: {}, as-groups: [], as: '', username: '', exec: null, auth-provider: {}, tokenFile: '', "
      "client-certificate: '', client-key-data: '', extensions: [{name: e, extension: {a: b}}]",
      "server: 'https://h', proxy-url: '', certificate-authority: '', disable-compression: true");
  CHECK(found.value().token == "t");
  CHECK_FALSE(access_with("token: t, exec: {command: unused}").value().plugin);
}

TEST_CASE("what a kubeconfig cannot have is refused by name, without its secret") {
  for (const std::string key : {"auth-provider", "password", "as", "as-groups", "as-user-extra"}) {
    const auto message = access_with(cat("token: t, ", key, ": hidden")).error().message;
    CHECK((message.contains(key) && !message.contains("hidden")));
  }
  CHECK_FALSE(access_with("token: \"hidden\\r\\nX: y\"").error().message.contains("hidden"));
  CHECK(access_with("token: t", "server: 'http://h'").error().message.contains("https://"));
  CHECK(access_with("token: t", "server: 'https://h', proxy-url: p").error().message.contains("proxy-url"));
}
