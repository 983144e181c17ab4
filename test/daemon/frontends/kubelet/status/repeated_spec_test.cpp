#include "daemon/frontends/kubelet/status/repeated_spec.hpp"

#include "support/property.hpp"

using namespace interlink;

TEST_CASE("a status says IfPossible's outcome, and reads back as it was written") {
  const auto source = parse_json(
      R"({"volumeMounts":[{"name":"v","mountPath":"/v","readOnly":true,"recursiveReadOnly":"IfPossible"}]})");
  const auto outcome = [&](bool is_enabled) {
    auto repeated = kubelet::read_repeated_spec(field(source.value(), ""));
    kubelet::resolve_recursive_read_only(repeated, is_enabled);
    json::value status = json::object();
    kubelet::write_repeated_spec(repeated, status.as_object());
    CHECK((kubelet::read_repeated_spec(field(status, "")) == repeated));
    return field(status, "")["volumeMounts"].items().at(0)["recursiveReadOnly"].text();
  };
  CHECK(outcome(true) == "Enabled");
  CHECK(outcome(false) == "Disabled");
}
