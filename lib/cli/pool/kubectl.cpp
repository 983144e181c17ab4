#include "cli/pool/kubectl.hpp"

#include "common/io/child.hpp"

namespace interlink::pool {
namespace {

fault fault_of_kubectl(std::string_view errors) {
  if (errors.contains("doesn't have a resource type")) return fault::not_found;
  return errors.contains("(Forbidden)") ? fault::forbidden : fault::rejected;
}

strings apply_arguments() {
  return {"apply", "--server-side", "--force-conflicts", "--field-manager=interlink-htcondor", "--filename=-"};
}

}  // namespace

task<result<std::string>> kubectl::run(strings arguments, std::string input, duration limit) const {
  if (!namespace_name_.empty()) arguments.insert(arguments.begin() + 1, "--namespace=" + namespace_name_);
  arguments.insert(arguments.begin(), "kubectl");
  const io::command what{.arguments = std::move(arguments)};
  const io::run_options options{.limit = limit, .input = std::move(input), .output_limit = 16 << 20};
  auto outcome = co_await io::run_command(what, options);
  if (outcome.succeeded()) co_return std::move(outcome.output);
  // What it printed may be a Secret, and must not stand in for an error message.
  outcome.output.clear();
  // A refusal starts by quoting the value, which can be a whole workload, and ends with the reason.
  if (outcome.errors.size() > 560) outcome.errors.replace(200, outcome.errors.size() - 550, " ... ");
  co_return fail(cat("kubectl ", what.arguments[1], ": ", outcome.error_message()), fault_of_kubectl(outcome.errors));
}

task<result<json::value>> kubectl::run_for_object(strings arguments, std::string input) const {
  arguments.emplace_back("--output=json");
  const auto printed = co_await run(std::move(arguments), std::move(input));
  if (!printed) co_return std::unexpected(printed.error());
  if (trim(*printed).empty()) co_return json::value();
  auto object = parse_json(*printed);
  if (!object) co_return fail("kubectl did not print JSON");
  co_return object;
}

task<result<json::value>> kubectl::get(std::string reference) const {
  return run_for_object({"get", std::move(reference), "--ignore-not-found"}, "");
}

task<result<std::string>> kubectl::list_pods(std::string selector, std::string format) const {
  return run({"get", "pods", "--selector=" + std::move(selector), "--output=" + std::move(format)}, "");
}

task<result<json::value>> kubectl::apply(const json::value& object) const {
  return run_for_object(apply_arguments(), to_text(object));
}

task<result<json::value>> kubectl::apply_dry_run(const json::value& object) const {
  auto arguments = apply_arguments();
  arguments.emplace_back("--dry-run=server");
  return run_for_object(std::move(arguments), to_text(object));
}

task<result<std::string>> kubectl::exec(const std::string& pod, const std::string& container,
                                        const strings& command) const {
  strings arguments{"exec", "pod/" + pod, "--container=" + container, "--"};
  arguments.insert(arguments.end(), command.begin(), command.end());
  return run(std::move(arguments), "");
}

task<result<json::value>> kubectl::create(const json::value& object) const {
  return run_for_object({"create", "--filename=-"}, to_text(object));
}

task<result<json::value>> kubectl::set_owners(std::string reference, json::array owners) const {
  const json::object patch{{"metadata", json::object{{"ownerReferences", std::move(owners)}}}};
  return run_for_object({"patch", std::move(reference), "--type=merge", "--patch=" + to_text(patch)}, "");
}

// The server looks at the name last, after validation and admission.
task<result<>> kubectl::validate(json::value object) const {
  strings arguments{"create", "--dry-run=server", "--filename=-"};
  const auto outcome = co_await run(std::move(arguments), to_text(object));
  if (outcome || outcome.error().message.contains("(AlreadyExists)")) co_return result<>();
  co_return std::unexpected(outcome.error());
}

task<result<>> kubectl::remove(std::string reference) const {
  strings arguments{"delete", std::move(reference), "--cascade=foreground", "--ignore-not-found"};
  const auto outcome = co_await run(std::move(arguments), "", 300s);
  co_return outcome.transform([](const std::string& /*output*/) {});
}

}  // namespace interlink::pool
