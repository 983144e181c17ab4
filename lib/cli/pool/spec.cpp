#include "cli/pool/spec.hpp"

#include "daemon/config/entry.hpp"
#include "daemon/config/names.hpp"

namespace interlink::pool {
namespace {

using config::entry;

constexpr std::string_view default_image = "interlink-htcondor-pool";
/// Three of these and the entrypoints must fit into a ConfigMap.
constexpr std::size_t max_init_bytes = 64 << 10;

/// A setting that a flag can override, which refuses in the name of whichever gave it.
class overridable {
 public:
  overridable(entry key, std::string_view flag, std::optional<std::string> given)
      : key_(std::move(key)), flag_(flag), given_(std::move(given)) {}

  [[nodiscard]] std::string text(std::string_view fallback = {}) const {
    return given_ ? *given_ : key_.line(fallback);
  }

  void require(bool holds, std::string_view what) const {
    if (holds) return;
    const auto why = cat(quote(text()), " is not ", what);
    if (given_) throw validation_error(cat(flag_, ": ", why));
    key_.refuse(why);
  }

 private:
  entry key_;
  std::string_view flag_;
  std::optional<std::string> given_;
};

bool is_dns_label(std::string_view text, std::size_t max_length) {
  return text.size() <= max_length && config::is_dns_name(text) && !text.contains('.');
}

std::string read_image(const overridable& source, std::string_view fallback) {
  auto image = source.text(fallback);
  source.require(is_word(image, "-_./:@[]"), "the name of an image");
  return image;
}

std::string read_secret_name(const entry& source, std::string_view fallback = {}) {
  auto name = source.line(fallback);
  if (!name.empty() && !config::is_dns_name(name)) source.refuse(cat(quote(name), " is not the name of a Secret"));
  return name;
}

string_map read_amounts(const entry& source) {
  string_map amounts;
  for (const auto& [name, amount] : source.members()) {
    if (!config::is_qualified_name(name)) amount.refuse("is not a resource such as cpu, memory or nvidia.com/gpu");
    if (amount.amount()) amounts[name] = amount.line();
  }
  return amounts;
}

void read_resources(const entry& source, role& node_role) {
  node_role.requests = read_amounts(source["Requests"]);
  node_role.limits = read_amounts(source["Limits"]);
  for (const auto& [name, limit] : source["Limits"].members()) {
    const auto request = node_role.requests.find(name);
    if (limit.amount() && request != node_role.requests.end() &&
        limit.amount() < k8s::quantity::parse(request->second)) {
      limit.refuse(cat("is below the request of ", request->second));
    }
  }
}

string_map read_environment(const entry& source) {
  string_map variables;
  for (const auto& [name, value] : source.members()) {
    if (!is_word(name, "_.-") || (name[0] >= '0' && name[0] <= '9')) value.refuse("is not the name of a variable");
    if (name == "CONDOR_CONFIG") value.refuse("is the pool's own; set _CONDOR_NAME, or append to the file in Init");
    variables[name] = value.text();
  }
  return variables;
}

role read_role(const entry& source, std::string name, role node_role) {
  node_role.name = std::move(name);
  node_role.image = read_image({source["Image"], "", {}}, node_role.image);
  node_role.pull_secret = read_secret_name(source["PullSecret"], node_role.pull_secret);
  if (source["SecurityContext"]) node_role.security_context = source["SecurityContext"].object();
  read_resources(source["Resources"], node_role);
  node_role.environment = read_environment(source["Environment"]);
  node_role.environment_secret = read_secret_name(source["EnvironmentSecret"]);
  node_role.working_directory = source["WorkingFolder"].line();
  if (!node_role.working_directory.empty() && !node_role.working_directory.starts_with('/')) {
    source["WorkingFolder"].refuse("must be an absolute path");
  }
  node_role.init = source["Init"].text();
  if (node_role.init.size() > max_init_bytes) source["Init"].refuse("is longer than 64 KiB");
  return node_role;
}

void read_identity(const entry& root, const spec_flags& flags, spec& pool) {
  const overridable name(root["Name"], "--name", flags.name);
  pool.name = name.text();
  if (pool.name.empty()) throw validation_error("the pool needs a name: give --name, or Name in its spec");
  name.require(
      is_dns_label(pool.name, max_name_length) && pool.name[0] >= 'a',
      cat("a name of up to ", max_name_length, " lower-case letters, digits and '-' that starts with a letter"));

  const overridable namespace_name(root["Namespace"], "--namespace", flags.namespace_name);
  pool.namespace_name = namespace_name.text();
  namespace_name.require(pool.namespace_name.empty() || is_dns_label(pool.namespace_name, 63),
                         "the name of a namespace");
}

void read_shape(const entry& root, const spec_flags& flags, spec& pool) {
  const overridable size(root["Size"], "--size", flags.size);
  pool.size = to_number<int>(size.text("1")).value_or(0);
  size.require(pool.size >= 1 && pool.size <= max_size, cat("a whole number from 1 to ", max_size));

  const overridable workload(root["Workload"], "--workload", flags.workload);
  const auto kind = lowercase(workload.text("jobset"));
  pool.stateful = kind == "statefulset";
  workload.require(pool.stateful || kind == "jobset", "one of jobset, statefulset");

  pool.deadline_seconds = root["DeadlineSeconds"].number(0, 0, INT32_MAX);
  if (pool.stateful && pool.deadline_seconds > 0) {
    root["DeadlineSeconds"].refuse("needs the workload jobset; Kubernetes gives a StatefulSet no deadline");
  }
}

std::optional<queue_claim> read_queue(const entry& source, const spec_flags& flags) {
  queue_claim claim;
  if (const auto size = source["Size"].amount()) {
    if (size->floor(k8s::mebibyte) < 1) source["Size"].refuse("must be at least 1Mi");
    claim.size = source["Size"].line();
  }
  claim.storage_class = source["StorageClass"].line();
  if (!claim.storage_class.empty() && !config::is_dns_name(claim.storage_class))
    source["StorageClass"].refuse(cat(quote(claim.storage_class), " is not the name of a StorageClass"));
  const bool is_ephemeral = source["Ephemeral"].flag(false);
  if (is_ephemeral || flags.ephemeral_queue) return std::nullopt;
  return claim;
}

}  // namespace

result<spec> parse_spec(std::string_view yaml, std::string_view file, const spec_flags& flags) {
  return try_parse([&] {
    config::document document(yaml, file);
    const auto root = document.root();
    spec pool;
    read_identity(root, flags, pool);
    read_shape(root, flags, pool);
    pool.queue = read_queue(root["Queue"], flags);
    const role common{.image = read_image({root["Image"], "--image", flags.image}, default_image),
                      .pull_secret = read_secret_name(root["PullSecret"]),
                      .security_context = root["SecurityContext"].object()};
    pool.roles[0] = read_role(root["Manager"], "manager", common);
    pool.roles[1] = read_role(root["Submit"], "submit", common);
    pool.roles[2] = read_role(root["Execute"], "execute", common);
    // No other program reads this file, so every unknown key is a mistake.
    for (const auto& unknown : document.unknown_keys())
      unknown.place.refuse(cat("unknown key; did you mean ", unknown.nearest.dotted(), "?"));
    return pool;
  });
}

std::string collector_host(const spec& pool) {
  return cat(pool.name, pool.stateful ? "-manager-0." : "-manager-0-0.", pool.name);
}

std::string schedd_name(const spec& pool) { return "submit@" + pool.name; }

}  // namespace interlink::pool
