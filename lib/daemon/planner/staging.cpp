#include "daemon/planner/staging.hpp"

#include <algorithm>
#include <array>
#include <set>

#include "daemon/config/names.hpp"
#include "daemon/planner/expand.hpp"
#include "daemon/planner/policy.hpp"

namespace interlink::plan {
namespace {

using config::transfer_url;

constexpr std::string_view stage_in_prefix = "htcondor-job.vk.io/stage-in.";
constexpr std::string_view stage_out_prefix = "htcondor-job.vk.io/stage-out.";
constexpr std::size_t max_transfers = 1000;
constexpr std::size_t max_url_bytes = 256 << 10;
constexpr std::size_t max_file_name = 255;

bool has_volume(const container& each, std::string_view volume) {
  return std::ranges::contains(each.mounts, volume, &k8s::mount::volume);
}

/// curl leaves a fragment out of its request, and HTCondor names the file after it.
bool can_arrive_under_another_name(const transfer_url& url) {
  constexpr std::array schemes{"http", "https", "dav", "davs", "file"};
  return url.query.empty() && std::ranges::contains(schemes, url.scheme);
}

/// Turns one pod's stage-in and stage-out annotations into its job's file transfers.
class stager {
 public:
  stager(planned_pod& planned, const config::job_settings& flavor, const config::settings& config)
      : plan_(&planned.plan), flavor_(&flavor), config_(&config), inputs_(flavor.input_files) {
    for (const auto& file : inputs_) arrivals_.emplace(config::arrival_name(file));
    services_.insert(flavor.oauth_services.begin(), flavor.oauth_services.end());
  }

  void add_inputs(const std::string& key, const std::string& list) {
    const auto volume = key.substr(stage_in_prefix.size());
    std::set<std::string> names;
    for (const auto& url : read_urls(key, volume, list)) {
      transfer input{volume, url.base_name(), url.segments.back(), with_credential(url)};
      if (!names.insert(input.name).second) refuse_annotation(key, cat("two files are named ", quote(input.name)));
      if (url.has_parameter("pack")) refuse_annotation(key, cat(url.redacted(), ": archives are not unpacked"));

      // Every input first lands in the job's directory.
      const bool name_is_free = !config::is_reserved_file_name(input.file) && input.file.size() <= max_file_name &&
                                arrivals_.insert(input.file).second;
      if (!name_is_free && !can_arrive_under_another_name(url)) {
        refuse_annotation(key, cat(url.redacted(), ": the job has another file named ", quote(input.name),
                                   ", and HTCondor cannot fetch this kind of URL under another name"));
      }
      if (!name_is_free) input.file = cat("interlink-in-", plan_->inputs.size());
      inputs_.push_back(name_is_free ? input.url : cat(input.url, "#/", input.file));
      plan_->inputs.push_back(std::move(input));
    }
  }

  void add_outputs(const std::string& key, const std::string& list) {
    if (plan_->restart == k8s::restart_policy::always)
      refuse_annotation(key, "a pod whose restartPolicy is Always never succeeds, so nothing would be uploaded");
    const auto volume = key.substr(stage_out_prefix.size());
    const auto equals_sign = cat("$$([MY.", equals_sign_attribute, "])");
    for (const auto& url : read_urls(key, volume, list)) {
      if (!destinations_.insert(url.text()).second) refuse_annotation(key, url.redacted() + " is named twice");
      const auto file = cat(outbox, "/", outbox, "-", plan_->outputs.size());
      const auto& output = plan_->outputs.emplace_back(volume, url.base_name(), file, with_credential(url));
      remaps_.push_back(cat(file, "=", replace_all(output.url, "=", equals_sign)));
    }
  }

  strings finish(job_request& job) {
    job.inputs = join(inputs_, ", ");
    job.output_remaps = join(remaps_, ";");
    plan_->hides_credentials = !services_.empty() && flavor_->oauth_services.empty();

    strings lines;
    const strings services(services_.begin(), services_.end());
    if (!services.empty()) lines.push_back("use_oauth_services = " + join(services, ", "));
    const auto& keys = flavor_->credentials;
    if (!uses_s3_ || keys.s3_key_id_file.empty()) return lines;
    lines.push_back("aws_access_key_id_file = " + keys.s3_key_id_file);
    lines.push_back("aws_secret_access_key_file = " + keys.s3_secret_file);
    if (!keys.s3_region.empty()) lines.push_back("aws_region = " + keys.s3_region);
    return lines;
  }

 private:
  void check_volume(const std::string& key, const std::string& name) const {
    const auto found = std::ranges::find(plan_->volumes, name, &volume::name);
    const auto mounts_it = [&name](const container& each) { return has_volume(each, name); };
    if (found == plan_->volumes.end() || std::ranges::none_of(plan_->containers, mounts_it))
      refuse_annotation(key, cat("no container mounts a volume ", quote(name)));
    if (found->kind() != volume_kind::empty_dir)
      refuse_annotation(key, cat("the volume ", quote(name), " is not an emptyDir"));
  }

  /// The containers that mount the volume are asked first.
  [[nodiscard]] std::optional<std::string_view> variable(std::string_view name, std::string_view volume) const {
    for (const bool must_mount_it : {true, false}) {
      for (const auto& each : plan_->containers) {
        const auto found = each.env.find(name);
        if (found != each.env.end() && (!must_mount_it || has_volume(each, volume))) return found->second;
      }
    }
    return std::nullopt;
  }

  /// The list is split first, so that no variable can add a URL.
  std::vector<transfer_url> read_urls(const std::string& key, const std::string& volume, const std::string& list) {
    check_volume(key, volume);
    const k8s::lookup value_of = [&](std::string_view name) {
      const auto value = variable(name, volume);
      if (!value) refuse_annotation(key, cat("no container has a variable ", quote(name)));
      return value;
    };
    std::vector<transfer_url> urls;
    for (const auto& word : split(list, " \t\r\n")) {
      const auto text = k8s::expand(word, value_of, max_url_bytes);
      url_bytes_ += text ? text->size() : max_url_bytes + 1;
      if (++transfers_ > max_transfers || url_bytes_ > max_url_bytes)
        refuse_annotation(key, cat("a pod may stage ", max_transfers, " files, with 256 KiB of URLs"));
      auto url = transfer_url::parse(text.value_or(""));
      if (!url) refuse_annotation(key, cat(quote(config::without_signatures(word)), " ", url.error().message));
      check_url(key, *url);
      urls.push_back(std::move(*url));
    }
    return urls;
  }

  void check_url(const std::string& key, const transfer_url& url) const {
    const auto holds_it = [&url](const transfer_url& prefix) { return url.lies_below(prefix); };
    if (std::ranges::none_of(config_->policy.transfer_urls, holds_it)) {
      const auto why = url.redacted() + " is not below a URL that pods may use";
      strings present;
      for (const auto& prefix : config_->policy.transfer_urls) present.push_back(prefix.text());
      refuse_annotation(key, forbidden_unless_listed(why, "TransferURLs", std::move(present), url.redacted()),
                        fault::forbidden);
    }
    const auto name = url.base_name();
    if (name.empty()) refuse_annotation(key, url.redacted() + " names a directory, and only files are staged");
    if (name.size() > max_file_name) refuse_annotation(key, url.redacted() + " has too long a name for a file");
  }

  /// HTCondor gives a plugin the token of the service that precedes the scheme.
  std::string with_credential(const transfer_url& url) {
    uses_s3_ = uses_s3_ || url.scheme == "s3";
    const auto& by_scheme = flavor_->credentials.oauth_services;
    const auto service = by_scheme.find(url.scheme);
    if (service == by_scheme.end()) return url.text();
    services_.insert(service->second);
    return cat(service->second, "+", url.text());
  }

  pod_plan* plan_;
  const config::job_settings* flavor_;
  const config::settings* config_;
  strings inputs_;
  strings remaps_;
  std::set<std::string> arrivals_;
  std::set<std::string> destinations_;
  std::set<std::string> services_;
  bool uses_s3_ = false;
  std::size_t transfers_ = 0;
  std::size_t url_bytes_ = 0;
};

}  // namespace

strings plan_staging(planned_pod& planned, const config::job_settings& flavor, const config::settings& config) {
  stager staging(planned, flavor, config);
  for (const auto& [key, value] : planned.pod.id.annotations) {
    if (key.starts_with(stage_in_prefix)) {
      staging.add_inputs(key, value);
    } else if (key.starts_with(stage_out_prefix)) {
      staging.add_outputs(key, value);
    } else if (key.starts_with("htcondor-job.vk.io/stage")) {
      refuse_annotation(key, "is neither stage-in.VOLUME nor stage-out.VOLUME");
    }
  }
  return staging.finish(planned.job);
}

}  // namespace interlink::plan
