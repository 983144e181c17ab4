#include "daemon/frontends/kubelet/pods/tokens.hpp"

namespace interlink::kubelet {
namespace {

/// Each costs a call, for which the starts of other pods wait.
constexpr std::size_t max_tokens_of_a_pod = 100;
constexpr std::int64_t default_token_seconds = 3600;

json::object token_request_object(const token_owner& owner, const plan::token_request& wanted) {
  const json::object bound{{"apiVersion", "v1"}, {"kind", "Pod"}, {"name", owner.name}, {"uid", owner.uid}};
  json::object spec{{"boundObjectRef", bound}, {"expirationSeconds", wanted.seconds}};
  if (!wanted.audience.empty()) spec["audiences"].emplace_array().emplace_back(wanted.audience);
  return {{"spec", std::move(spec)}};
}

}  // namespace

std::vector<plan::token_request> tokens_of(const field& pod, const std::vector<field>& volumes) {
  std::vector<plan::token_request> all;
  for (const auto& volume : volumes) {
    for (const auto& part : volume["projected"]["sources"].items()) {
      const auto source = part["serviceAccountToken"];
      if (!source) continue;
      all.push_back({.volume = volume["name"].text(),
                     .path = source["path"].text(),
                     .service_account = pod["spec"]["serviceAccountName"].text("default"),
                     .audience = source["audience"].text(),
                     .seconds = source["expirationSeconds"].number(default_token_seconds, 0, INT64_MAX)});
    }
  }
  if (all.size() > max_tokens_of_a_pod)
    pod["spec"]["volumes"].refuse(cat("a pod may have at most ", max_tokens_of_a_pod, " projected tokens"));
  return all;
}

task<result<issued_tokens>> request_tokens(k8s_client::client* api, token_owner owner,
                                           std::vector<plan::token_request> wanted) {
  issued_tokens issued;
  for (const auto& each : wanted) {
    const auto path = k8s_client::path_of(owner.namespace_name, "serviceaccounts", each.service_account) + "/token";
    const auto now = wall_now();
    const auto response = co_await api->create(path, token_request_object(owner, each));
    const auto lifetime = response.and_then([&](const json::value& document) {
      return try_parse([&] {
        const field top(document, "");
        issued.by_place[{each.volume, each.path}] = top["status"]["token"].required_text();
        return std::chrono::seconds(top["spec"]["expirationSeconds"].number(default_token_seconds, 0, INT64_MAX));
      });
    });
    if (!lifetime)
      co_return fail(cat("cannot get a token of ", quote(each.service_account), ": ", lifetime.error().message),
                     fault::unavailable);
    const duration renew_after = std::min<std::chrono::seconds>(*lifetime / 5 * 4, 24h);
    issued.renew_at = std::min(issued.renew_at, now + renew_after.count());
  }
  co_return issued;
}

task<result<issued_tokens>> request_tokens(k8s_client::client* api, field pod, std::vector<field> volumes) {
  auto wanted = try_parse([&] { return tokens_of(pod, volumes); });
  if (!wanted) co_return std::unexpected(wanted.error());
  const auto metadata = pod["metadata"];
  token_owner owner{metadata["namespace"].text(), metadata["name"].text(), metadata["uid"].text()};
  co_return co_await request_tokens(api, std::move(owner), std::move(*wanted));
}

std::map<k8s::token_place, std::string> token_placeholders(const std::vector<plan::token_request>& pending) {
  std::map<k8s::token_place, std::string> placeholders;
  for (const auto& each : pending)
    placeholders[{each.volume, each.path}] = cat("interlink-token-4f1c9a7e2b6d/", each.volume, "/", each.path);
  return placeholders;
}

// The planner has settled each file's path and mode, and which of two sources with one path wins.
void fill_in_tokens(plan::pod_plan& plan, const issued_tokens& issued) {
  string_map by_placeholder;
  for (const auto& [place, placeholder] : token_placeholders(std::exchange(plan.pending_tokens, {})))
    by_placeholder[to_base64(placeholder)] = to_base64(issued.by_place.at(place));
  for (auto& volume : plan.volumes) {
    for (auto& file : volume.files) {
      if (const auto token = by_placeholder.find(file.content); token != by_placeholder.end())
        file.content = token->second;
    }
  }
  if (plan.refresh_after == 0) plan.refresh_after = issued.renew_at;
}

}  // namespace interlink::kubelet
