#include "cli/join_objects.hpp"

#include "support/property.hpp"

using namespace interlink;

TEST_CASE("join fills in the chart's template, and refuses a form that it does not know") {
  const string_map variables{{"$yes", "y"}, {"$no", ""}};
  const auto render = [&](std::string_view body) {
    return cli::render_access_template(cat("{{- $yes := .Values.yes }}\n---\n", body), variables);
  };
  CHECK(render("{{- if $yes }}\na: {{ $yes }}}\n  {{- if $no }}\nb\n  {{- end }}\n{{- end }}\n").value() ==
        "---\na: y}\n");
  CHECK(render("{{- if not $no }}\nc\n{{- end }}").value() == "---\nc\n");
  for (const auto* body : {"{{ .Values.yes }}", "{{ $yes", "{{- if $yes }}", "{{- end }}",
                           "{{- if $other }}\n{{- end }}", "{{- if $no }}\n{{- else }}\n{{- end }}"})
    CHECK_FALSE(render(body));
  for_all([&] {
    const auto piece = rc::gen::element<std::string>("{{", "}}", "$yes", " ", "\n", "{{- if $no }}\n", "{{- end }}\n");
    const auto rendered = render(join(*rc::gen::container<strings>(piece), ""));
    if (rendered) RC_ASSERT(!rendered->contains("{{"));
  });
}

TEST_CASE("join makes the policy before it grants the rights that the policy holds") {
  config::settings config;
  config.kubernetes.emplace();
  const auto objects = cli::objects_to_join(config, {"interlink", "htcondor-node"}, {}).value();
  strings paths;
  for (const auto& each : objects) paths.push_back(cli::collection_path_of(field(json::value(each), "")));
  CHECK(paths.at(0) == "/api/v1/namespaces/interlink/serviceaccounts");
  CHECK(paths.at(1) == "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies");
  CHECK(paths.at(2) == "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings");
}
