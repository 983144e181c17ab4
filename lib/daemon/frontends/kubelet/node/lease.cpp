#include "daemon/frontends/kubelet/node/lease.hpp"

#include <sys/stat.h>

#include "common/io/files.hpp"
#include "common/io/system.hpp"

namespace interlink::kubelet {
namespace {

/// Longer than a holder takes to renew. The two clocks need not agree, so its time stamp alone proves nothing.
constexpr duration min_unchanged_time = 15s;
constexpr std::string_view leases_path = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases";

/// The API server takes exactly six fractional digits.
std::string micro_time(timestamp time) {
  auto text = format_precise_time(time);
  return text.erase(text.size() - 4, 3);
}

}  // namespace

holder_identity holder_identity::of(const std::string& instance, const std::string& data_directory) {
  struct stat status{};
  stat(data_directory.c_str(), &status);
  const auto boot = io::read_file("/proc/sys/kernel/random/boot_id").value_or(io::host_name());
  return {.directory = cat("interlink-htcondor/", instance, "/", status.st_ino),
          .mount = to_hex(stable_hash(cat(boot, "/", status.st_dev)))};
}

std::string path_of_lease(std::string_view name) { return cat(leases_path, "/", name); }

task<result<json::value>> write_lease(k8s_client::client* api, json::object metadata, std::string holder,
                                      node_reference owner) {
  const json::object reference{{"apiVersion", "v1"}, {"kind", "Node"}, {"name", owner.name}, {"uid", owner.uid}};
  if (!owner.uid.empty()) metadata["ownerReferences"].emplace_array().emplace_back(reference);
  const json::object spec{{"holderIdentity", holder},
                          {"leaseDurationSeconds", lease_duration.count()},
                          {"renewTime", micro_time(wall_now())}};
  const json::object lease{{"metadata", metadata}, {"spec", spec}};
  if (!metadata.contains("resourceVersion")) return api->create(std::string(leases_path), lease);
  return api->replace(path_of_lease(metadata["name"].as_string()), lease);
}

bool lease_observer::is_abandoned(const field& lease, instant now, timestamp wall_time) {
  const auto version = lease["metadata"]["resourceVersion"].text();
  if (version != std::exchange(version_, version)) unchanged_since_ = now;
  const std::chrono::seconds lifetime(lease["spec"]["leaseDurationSeconds"].number(lease_duration.count()));
  const auto renewed = parse_time(lease["spec"]["renewTime"].text()).value_or(0);
  const auto unchanged_for = now - unchanged_since_;
  const bool has_expired = duration(wall_time - renewed) > lifetime || unchanged_for > lifetime;
  return has_expired && unchanged_for > min_unchanged_time;
}

task<result<>> lease::renew(std::string node_uid, bool may_acquire) {
  const auto began = steady_now();
  const auto path = path_of_lease(node_);
  const auto current = co_await api_.get(path);
  const bool is_missing = !current && current.error().kind == fault::not_found;
  if (!current) observer_.reset();
  if (!current && !is_missing) co_return std::unexpected(current.error());
  if (is_missing && !may_acquire) {
    held_until_ = {};
    co_return fail("the Lease has gone, and is not made again after `leave`");
  }

  json::object metadata{{"name", node_}};
  const auto is_free = try_parse([&] {
    if (is_missing) return true;
    const field top(*current, "");
    metadata["resourceVersion"] = top["metadata"]["resourceVersion"].required_text();
    const auto holder = top["spec"]["holderIdentity"].text();
    if (holder.empty() || holder_.is_named(holder)) return true;
    if (may_acquire && observer_.is_abandoned(top, steady_now(), wall_now())) return true;
    is_anothers_ = true;
    held_until_ = {};
    throw validation_error(
        cat("the node's Lease is held by ", quote(holder), "; this daemon stands by until that expires"),
        fault::conflict);
  });
  if (!is_free) co_return std::unexpected(is_free.error());

  const node_reference owner{node_, node_uid};
  const auto written = co_await write_lease(&api_, std::move(metadata), holder_.name(), owner);
  if (!written) co_return std::unexpected(written.error());
  is_anothers_ = false;
  held_until_ = began + lease_duration;
  co_return result<>();
}

}  // namespace interlink::kubelet
