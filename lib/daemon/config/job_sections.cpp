#include <algorithm>
#include <array>

#include "daemon/config/architecture.hpp"
#include "daemon/config/names.hpp"
#include "daemon/config/sections.hpp"

namespace interlink::config {
namespace {

std::string read_submit_line(const entry& source, std::string_view fallback = {}) {
  auto text = source.line(fallback);
  if (text.ends_with('\\')) source.refuse("must not end in a backslash, which would swallow the next submit command");
  return text;
}

/// The expression is put in parentheses beside others, so it must not close them.
bool is_balanced(std::string_view expression) {
  int depth = 0;
  bool in_string = false;
  char previous = 0;
  for (const char c : expression) {
    if (c == '"' && previous != '\\') in_string = !in_string;
    if (!in_string) depth += static_cast<int>(c == '(') - static_cast<int>(c == ')');
    if (depth < 0) return false;
    previous = c;
  }
  return depth == 0 && !in_string;
}

/// A pod's output would be lost while it reads as Succeeded, or the runner would get no plan.
void refuse_transfer_setting(const entry& source, std::string_view name) {
  constexpr std::array settings{"transfer_output_files", "transfer_output_remaps", "output_destination",
                                "transferoutputfiles",   "transferoutput",         "transferoutputremaps",
                                "outputdestination",     "transferinputfiles",     "transferinput"};
  auto attribute = lowercase(name);
  if (attribute.starts_with('+')) attribute.erase(0, 1);
  if (attribute.starts_with("my.")) attribute.erase(0, 3);
  if (!std::ranges::contains(settings, attribute)) return;
  source.refuse(cat(name, " would replace the daemon's own transfers. A pod names its output with the annotation ",
                    "htcondor-job.vk.io/stage-out.VOLUME, and a site may add input with transfer_input_files"));
}

strings read_input_files(const entry& source, std::string_view list) {
  strings files;
  for (const auto& item : split(replace_all(list, "\"", ""), ",")) {
    const auto file = trim(item);
    if (file.empty()) continue;
    const bool is_anchored = file.starts_with('/') || file.contains("://");
    if (!is_anchored || file.ends_with('/'))
      source.refuse(cat(quote(file), " must be an absolute path or a URL, with no slash at its end"));
    if (is_reserved_file_name(arrival_name(file))) source.refuse(cat(quote(file), " has a name that the job needs"));
    files.emplace_back(file);
  }
  return files;
}

void read_submit_command(const entry& source, job_settings& job) {
  constexpr std::array ours{"executable",    "arguments",
                            "initialdir",    "output",
                            "universe",      "should_transfer_files",
                            "stream_output", "when_to_transfer_output",
                            "copy_to_spool", "preserve_relative_paths"};
  auto text = read_submit_line(source);
  std::string_view value = text;
  const auto name = lowercase(trim(take_until(value, '=')));
  if (name == "queue" || name.starts_with("queue ")) source.refuse("must not be a queue statement");
  if (!text.contains('=') || !is_word(name.substr(name.starts_with('+') ? 1 : 0), "_.")) {
    source.refuse(cat(quote(text), " is not a submit command such as `priority = 5`"));
  }
  refuse_transfer_setting(source, name);
  if (name == "requirements") source.warn("this clashes with the pod's own requirements; use the key Requirements");
  if (std::ranges::contains(ours, name)) source.warn(cat("pods may not run if ", name, " is changed"));

  if (name == "transfer_input_files") {
    job.input_files = read_input_files(source, value);
  } else if (name == "use_oauth_services") {
    job.oauth_services = split(value, ", \t");
  } else {
    job.submit_lines.push_back(std::move(text));
  }
}

std::string read_key_file(const entry& source) {
  auto path = source.required_line();
  if (!path.starts_with('/') || !is_word(path, "/-_.+@"))
    source.refuse("must be an absolute path on the access point, of letters, digits and / - _ . + @");
  return path;
}

transfer_credentials read_transfer_credentials(const entry& source) {
  transfer_credentials credentials;
  for (const auto& [name, item] : source.members()) {
    const auto scheme = lowercase(name);
    if (!is_word(scheme, "")) item.refuse("is not a scheme such as https, davs, osdf or s3");
    if (!item) continue;
    if (scheme == "s3") {
      credentials.s3_key_id_file = read_key_file(item["AccessKeyIdFile"]);
      credentials.s3_secret_file = read_key_file(item["SecretAccessKeyFile"]);
      credentials.s3_region = item["Region"].line();
      if (item["Region"] && !is_word(credentials.s3_region, "-")) item["Region"].refuse("is not a region's name");
      continue;
    }
    const auto& service = credentials.oauth_services[scheme] = item["OAuthService"].required_line();
    if (!is_word(service, "-")) item["OAuthService"].refuse("may hold only letters, digits and '-'");
  }
  return credentials;
}

transfer_url read_url_prefix(const entry& source) {
  auto prefix = transfer_url::parse(source.line());
  if (!prefix) source.refuse(prefix.error().message);
  if (!prefix->query.empty() || !prefix->login.empty()) source.refuse("a prefix has no login and no query");
  const bool needs_a_server = prefix->scheme != "file" && prefix->scheme != "osdf" && prefix->scheme != "stash";
  if (needs_a_server && prefix->server.empty()) source.refuse("must name a server");
  return std::move(*prefix);
}

void check_attribute_name(const entry& source, const std::string& name) {
  if (!is_attribute_name(name)) source.refuse(cat(quote(name), " is not a ClassAd attribute name"));
  if (lowercase(name).starts_with("interlink")) source.refuse("names that start with Interlink are the daemon's own");
  refuse_transfer_setting(source, name);
}

job_attribute read_attribute(const entry& source) {
  auto text = read_submit_text(source);
  if (!source.is_plain()) return {.text = text};
  if (const auto word = lowercase(text); word == "true" || word == "false") return {.text = word, .literal = true};
  const auto value = parse_json(text);
  return {.text = text, .literal = value && value->is_number()};
}

strings read_architectures(const entry& source) {
  strings names;
  for (const auto& item : source.items()) {
    const auto* const known = find_architecture(replace_all(lowercase(item.line()), "-", "_"));
    if (known == nullptr) item.refuse(cat(quote(item.line()), " is neither x86_64 nor aarch64"));
    if (!std::ranges::contains(names, known->name)) names.emplace_back(known->name);
  }
  return names;
}

job_settings read_job(const entry& source, job_settings job) {
  job.default_cpu = source["DefaultCPU"].amount().value_or(job.default_cpu);
  job.default_memory = read_memory(source["DefaultMemory"]).value_or(job.default_memory);
  if (job.default_cpu == k8s::quantity()) source["DefaultCPU"].refuse("must be more than zero");
  if (job.default_memory == k8s::quantity()) source["DefaultMemory"].refuse("must be more than zero");
  if (const auto disk = read_memory(source["DefaultDisk"])) job.default_disk = disk;
  job.requirements = read_submit_line(source["Requirements"], job.requirements);
  if (!is_balanced(job.requirements)) source["Requirements"].refuse("has unbalanced parentheses or quotation marks");
  for (const auto& [name, value] : source["Attributes"].members()) {
    check_attribute_name(value, name);
    if (!value) continue;
    std::erase_if(job.attributes, [&](const auto& other) { return lowercase(other.first) == lowercase(name); });
    job.attributes[name] = read_attribute(value);
  }
  if (source["AllowedAttributes"]) job.allowed_attributes.clear();
  for (const auto& item : source["AllowedAttributes"].items()) {
    check_attribute_name(item, job.allowed_attributes.emplace_back(item.line()));
  }
  for (const auto& [namespace_name, group] : source["AccountingGroups"].members()) {
    if (!group) continue;
    if (!is_word(group.line(), "-_.")) group.refuse("a group may hold only letters, digits, '-', '_' and '.'");
    job.accounting_groups[namespace_name] = group.line();
  }
  if (source["SubmitLines"]) job.submit_lines = job.input_files = job.oauth_services = {};
  for (const auto& item : source["SubmitLines"].items()) read_submit_command(item, job);
  if (const auto credentials = source["TransferCredentials"]) job.credentials = read_transfer_credentials(credentials);
  job.queue_timeout_seconds = source["QueueTimeoutSeconds"].number(job.queue_timeout_seconds, 0, INT32_MAX);
  job.image_pull_timeout_seconds =
      source["ImagePullTimeoutSeconds"].number(job.image_pull_timeout_seconds, 1, INT32_MAX);
  job.hold_timeout_seconds = source["HoldTimeoutSeconds"].number(job.hold_timeout_seconds, 1, INT32_MAX);
  if (const auto seconds = source["KeepClaimSeconds"]) job.keep_claim_seconds = seconds.number(0, 0, INT32_MAX);
  job.max_checkpoint_size = read_memory(source["MaxCheckpointSize"]).value_or(job.max_checkpoint_size);
  job.gang_timeout_seconds = source["GangTimeoutSeconds"].number(job.gang_timeout_seconds, 1, INT32_MAX);
  if (const auto listed = source["Architectures"]) job.architectures = read_architectures(listed);
  if (const auto runner = source["RunnerPath"]) {
    read_submit_text(runner);
    job.runner_path = read_remote_path(runner);
  }
  return job;
}

void check_claim_name(const entry& source, const std::string& claim) {
  const auto slash = claim.find('/');
  if (slash == std::string::npos) {
    const auto name = one_line(claim);
    source.refuse(cat("write NAMESPACE/", name, ", or \"*/", name, "\" to open the directory to every namespace"));
  }
  const auto claim_namespace = claim.substr(0, slash);
  const bool names_a_namespace = claim_namespace == "*" || is_dns_name(claim_namespace);
  if (!names_a_namespace || !is_dns_name(claim.substr(slash + 1)))
    source.refuse("a claim is named as NAMESPACE/NAME or \"*/NAME\", in lower case");
}

policy_settings read_policy(const entry& source) {
  policy_settings policy{.host_mode = source["HostMode"].flag(false),
                         .shell_annotations = source["ShellAnnotations"].flag(false),
                         .exec = source["Exec"].flag(true),
                         .port_forward = source["PortForward"].flag(true)};
  policy.host_network = source["HostNetwork"].flag(true);
  if (source["HostPaths"]) policy.host_paths.clear();
  for (const auto& item : source["HostPaths"].items()) {
    if (auto path = read_remote_path(item); !path.empty()) policy.host_paths.push_back(std::move(path));
  }
  for (const auto& [claim, value] : source["Claims"].members()) {
    auto path = read_remote_path(value);
    if (path.empty()) continue;
    check_claim_name(value, claim);
    policy.claims[claim] = std::move(path);
  }
  for (const auto& [name, value] : source["NFS"].members()) {
    const auto colon = name.find(":/");
    if (colon == 0 || colon == std::string::npos) value.refuse("an export is named as SERVER:/PATH");
    const auto exported = cat(lowercase(name.substr(0, colon)), ":/", join(split(name.substr(colon + 1), "/"), "/"));
    if (auto path = read_remote_path(value); !path.empty()) policy.nfs[exported] = std::move(path);
  }
  for (const auto& [name, value] : source["StorageClasses"].members()) {
    if (!is_dns_name(name)) value.refuse("is not the name of a StorageClass");
    if (value.line().empty()) value.refuse("needs a directory");
    policy.storage_classes[name] = read_remote_path(value);
  }
  for (const auto& item : source["TransferURLs"].items()) policy.transfer_urls.push_back(read_url_prefix(item));
  if (source["RuntimeClasses"]) policy.runtime_classes.clear();
  for (const auto& item : source["RuntimeClasses"].items()) {
    if (!is_dns_name(policy.runtime_classes.emplace_back(item.line())))
      item.refuse("is not the name of a RuntimeClass");
  }
  return policy;
}

}  // namespace

std::string read_remote_path(const entry& source) {
  const auto path = source.line();
  if (path.empty()) return {};
  auto parts = split(path, "/");
  std::erase(parts, ".");
  if (!path.starts_with('/') || std::ranges::find(parts, "..") != parts.end()) {
    source.refuse(cat(quote(path), " must be an absolute path on the execute machines, without '..'"));
  }
  return "/" + join(parts, "/");
}

std::optional<k8s::quantity> read_memory(const entry& source) {
  const auto amount = source.amount();
  if (amount > k8s::quantity() && amount < k8s::quantity::of(1'000'000)) {
    source.warn(cat(quote(source.line()), " is less than a megabyte; give it a unit such as Mi or Gi"));
  }
  return amount;
}

std::string read_submit_text(const entry& source) {
  auto text = source.line();
  if (!fits_submit_file(text)) {
    source.refuse("a submit file cannot carry `$$`, `$(DOLLAR`, or a backslash at the end or before a quotation mark");
  }
  return text;
}

void read_job_sections(const entry& root, settings& config) {
  config.job = read_job(root["Job"], {});
  for (const auto& [name, flavor] : root["Flavors"].members()) config.flavors[name] = read_job(flavor, config.job);
  config.default_flavor = root["DefaultFlavor"].line();
  if (!config.default_flavor.empty() && !config.flavors.contains(config.default_flavor)) {
    root["DefaultFlavor"].refuse(cat(quote(config.default_flavor), " is not one of Flavors"));
  }
  config.policy = read_policy(root["Policy"]);
}

}  // namespace interlink::config
