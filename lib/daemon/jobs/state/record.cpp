#include "daemon/jobs/state/record.hpp"

#include <algorithm>

#include "common/util/stored.hpp"
#include "daemon/jobs/state/adoption.hpp"

namespace interlink::jobs {

const container_spec* record::find_container(std::string_view name) const {
  const auto find_in = [name](const std::vector<container_spec>& containers) {
    const auto found = std::ranges::find(containers, name, &container_spec::name);
    return found != containers.end() ? &*found : nullptr;
  };
  if (const auto* const found = find_in(spec.containers)) return found;
  return progress.amended ? find_in(progress.amended->ephemeral_containers) : nullptr;
}

pod_spec make_spec(const plan::planned_pod& planned, timestamp now) {
  const auto& id = planned.pod.id;
  pod_spec spec{.uid = id.uid,
                .name = id.name,
                .namespace_name = id.namespace_name,
                .created = now,
                .deadline = planned.plan.deadline,
                .queue_timeout = planned.queue_timeout,
                .restart = plan::runs_only_once(planned.plan) ? k8s::restart_policy::never : planned.plan.restart,
                .spooled = planned.plan.spooled,
                .job = planned.job,
                .hold_timeout = planned.hold_timeout,
                .own_network = planned.plan.private_network || planned.plan.mesh,
                .in_mesh = planned.plan.mesh};
  if (planned.gang.size > 0) spec.gang = planned.gang;
  for (std::uint32_t index = 0; const auto& each : planned.pod.containers) {
    if (!planned.scripted) {
      spec.containers.push_back(
          {each.name, each.image, each.role, index, !planned.plan.containers[index].probes.empty()});
      ++index;
    } else if (each.role == k8s::container_role::main) {
      spec.containers.push_back({each.name, each.image});
    }
  }
  for (const auto& each : planned.plan.containers) {
    if (plan::daemon_may_probe(planned.plan, each)) spec.probes[each.name] = each.probes;
  }
  return spec;
}

std::string to_line(const pod_spec& spec) { return "\n" + stored::encode(spec); }

std::string to_line(const pod_progress& progress) { return "\n" + stored::encode(progress); }

result<record> read_record(std::string_view lines) {
  lines = trim(lines);
  auto spec = stored::decode_versioned<pod_spec>(take_until(lines, '\n'), record_version);
  if (!spec) return std::unexpected(spec.error());
  const bool named =
      k8s::is_safe_name(spec->uid) && k8s::is_safe_name(spec->name) && k8s::is_safe_name(spec->namespace_name);
  record found{.spec = std::move(*spec)};
  if (!named || (found.spec.containers.empty() && has_whole_spec(found))) return fail("it describes no pod");

  while (!lines.empty()) {
    const auto newline = lines.rfind('\n');
    if (auto progress = stored::decode<pod_progress>(lines.substr(newline + 1))) {
      found.progress = std::move(*progress);
      found.progress.state = journal::migrate(std::move(found.progress.state));
      break;
    }
    lines = lines.substr(0, newline == std::string_view::npos ? 0 : newline);
  }
  return complete_adopted_record(std::move(found));
}

}  // namespace interlink::jobs
