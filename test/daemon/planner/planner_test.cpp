#include "daemon/planner/planner.hpp"

#include "daemon/config/load.hpp"
#include "daemon/planner/priority.hpp"
#include "support/property.hpp"
#include "support/scratch.hpp"

using namespace interlink;

namespace {

/// Plans a pod from pieces of JSON: more members for its container, its spec and its annotations.
result<plan::planned_pod> plan_from(std::string_view container, std::string_view spec = "",
                                    std::string_view annotations = "", const config::settings& config = {}) {
  const auto body = cat(R"({"pod":{"metadata":{"uid":"u","name":"n","annotations":{)", annotations,
                        R"(}},"spec":{"containers":[{"name":"main","image":"img")", container.empty() ? "" : ",",
                        container, "}]", spec.empty() ? "" : ",", spec,
                        R"(}},"container":[{"configMaps":[{"metadata":{"name":"c"},"data":{"k":"v"}}]}]})");
  return plan::plan_pod(parse_json(body).value(), config, 0);
}

void check_refused(const result<plan::planned_pod>& planned, std::string_view naming, fault kind = fault::malformed) {
  INFO(naming);
  REQUIRE_FALSE(planned);
  INFO(planned.error().message);
  CHECK(planned.error().message.contains(naming));
  CHECK(planned.error().kind == kind);
}

}  // namespace

TEST_CASE("an init container's needs count with the sidecars before it") {
  const auto cpu = [](std::string_view name, std::string_view amount, std::string_view policy) {
    return cat(R"({"name":")", name, R"(","image":"i","restartPolicy":")", policy,
               R"(","resources":{"requests":{"cpu":")", amount, "\"}}}");
  };
  const auto cpus = [](const std::string& inits) {
    return plan_from(R"("resources":{"requests":{"cpu":"1"},"limits":{"cpu":"9"}})",
                     cat(R"("initContainers":[)", inits, "]"))
        .value()
        .job.needs.cpus;
  };
  CHECK(cpus(cpu("side", "2", "Always") + "," + cpu("init", "4", "")) == 6);
  CHECK(cpus(cpu("init", "4", "") + "," + cpu("side", "2", "Always")) == 4);
  CHECK(cpus(cpu("side", "2.1", "Always")) == 4);
  CHECK(plan_from("").value().job.needs == plan::resources{.cpus = 1, .memory_mib = 512, .disk_kib = 4352 << 10});
}

TEST_CASE("a pod's priority is its job's, and the system classes come just above all others") {
  const auto priority = [](std::int64_t of_pod) {
    return plan_from("", cat(R"("priority":)", of_pod)).value().job.priority;
  };
  CHECK(plan_from("").value().job.priority == 0);
  CHECK((priority(-10) == -10 && priority(1'000'000'000) == 1'000'000'000));
  CHECK((priority(2'000'000'000) == 1'000'000'001 && priority(2'000'001'000) == 1'000'000'002));
  CHECK((priority(INT32_MIN) == -1'000'000'000 && priority(INT64_MAX) == 1'000'000'002));
  check_refused(plan_from("", R"("priority":"high")"), "priority");
  for_all([](std::int32_t one, std::int32_t other) {
    RC_ASSERT(plan::job_priority(std::min(one, other)) <= plan::job_priority(std::max(one, other)));
  });
}

TEST_CASE("a pod is told if the site's own priority replaces its own") {
  config::settings config;
  config.job.submit_lines = {"Priority = 5"};
  CHECK(plan_from("", R"("priority":1)", "", config).value().plan.notices.at(0).contains("priority"));
  CHECK(plan_from("", R"("priority":0)", "", config).value().plan.notices.empty());
  config.job.submit_lines = {"priority = $(priority) + 5"};
  CHECK(plan_from("", R"("priority":1)", "", config).value().job.priority == 1);
}

TEST_CASE("image names become paths or URLs") {
  config::settings config;
  config.policy = {.host_mode = true, .host_paths = {"/"}};
  config.runtime.image_overrides["known:1"] = "/images/known.sif";
  const string_map expected{{"known:1", "/images/known.sif"},
                            {"localhost:5000/a", "docker://localhost:5000/a"},
                            {"hostess", "docker://hostess"},
                            {"oras://r/a", "oras://r/a"},
                            {"/cvmfs/a", "/cvmfs/a"},
                            {"/a", "/root/a"},
                            {"oci-archive:/a.tar", "oci-archive:/a.tar"},
                            {"host:SITE", ""}};
  for (const auto& [name, image] : expected) {
    const auto planned = plan_from(cat(R"("command":["x"],"image":")", name, "\""), "",
                                   R"("htcondor-job.knoc.io/image-root":"/root")", config);
    CHECK(planned.value().plan.containers[0].image == image);
  }
}

TEST_CASE("what cannot be run is refused by its field") {
  const std::string_view mount = R"("volumeMounts":[{"name":"v","mountPath":"/v"}])";
  const auto volume = [&](std::string_view source) {
    return plan_from(mount, cat(R"("volumes":[{"name":"v",)", source, "}]"));
  };
  check_refused(plan_from(mount), "no volume \"v\"");
  CHECK(plan_from("", R"("volumes":[{"name":"unused","csi":{}}])"));
  check_refused(plan_from(R"("securityContext":{"runAsUser":0})", R"("securityContext":{"runAsNonRoot":true})"),
                "runAsNonRoot");
  check_refused(plan_from("", R"("hostAliases":[{"ip":"::1","hostnames":["a\nb"]}])"), "hostnames[0]");
  check_refused(plan_from("", "", R"("htcondor-job.vk.io/process-one":"other")"), "no container");
  check_refused(volume(R"("csi":{})"), "volumes[0].csi");
  check_refused(volume(R"("persistentVolumeClaim":{"claimName":"pvc"})"), "Policy.Claims", fault::forbidden);
  check_refused(volume(R"("secret":{"secretName":"s"})"), "secretName");
  check_refused(volume(R"("projected":{"sources":[{"secret":{"name":"s"}}]})"), "sources[0].secret.name");
  check_refused(volume(R"("configMap":{"name":"c","items":[{"key":"other","path":"p"}]})"), "items[0].key");
  check_refused(volume(R"("configMap":{"name":"c","items":[{"key":"k","path":"a/../../p"}]})"), "items[0].path");
  check_refused(volume(R"("configMap":{"name":"c","items":[{"key":"k","path":"p"},{"key":"k","path":"p/q"}]})"),
                "both a file and a directory");
  check_refused(volume(R"("hostPath":{"path":"relative"})"), "hostPath.path");
  check_refused(plan_from(R"("volumeMounts":[{"name":"v","mountPath":"/v","subPath":"../x"}])"), "subPath");
  check_refused(plan_from(R"j("volumeMounts":[{"name":"v","mountPath":"/v","subPathExpr":"$(NO)"}])j"), "subPathExpr");
  check_refused(plan_from(R"("name":"a b")"), "containers[0].name");
  check_refused(plan_from(R"("image":"--bind=/")"), "image");
  check_refused(plan_from(R"("args":["a\u0000b"])"), "args[0]");
  check_refused(plan_from(R"("resources":{"requests":{"cpu":"1e18"}})"), "cpu");
  check_refused(plan_from(R"("livenessProbe":{"httpGet":{"port":80,"path":"/\r\nX: y"}})"), "httpGet.path");
  check_refused(plan_from(R"("lifecycle":{"preStop":{"tcpSocket":{"port":80}}})"), "preStop");
  check_refused(plan_from("", R"("initContainers":[{"name":"main","image":"i"}])"), "twice");
  check_refused(plan_from("", "", R"("htcondor-job.vk.io/flavor":"huge")"), "no flavor");
  check_refused(plan_from("", "", R"("htcondor-job.vk.io/network":"mine")"), "network");
}

TEST_CASE("the default policy switches off whatever reaches outside the container") {
  config::settings config;
  const auto host_path = [&](std::string_view path) {
    return plan_from(R"("volumeMounts":[{"name":"v","mountPath":"/v"}])",
                     cat(R"("volumes":[{"name":"v","hostPath":{"path":")", path, "\"}}]"), "", config);
  };
  CHECK(host_path("/cvmfs/a"));
  check_refused(host_path("/cvmfs-other"), "Policy.HostPaths", fault::forbidden);
  check_refused(host_path("/cvmfs/../etc"), "hostPath.path");
  for (const auto* image : {"/", "/cvmfs/../home", "docker-archive:/home/a.tar", "oci:relative"}) {
    check_refused(plan_from(cat(R"("image":")", image, "\""), "", "", config), "Policy.HostPaths", fault::forbidden);
  }
  check_refused(plan_from(R"("image":"host","command":["sh"])", "", "", config), "Policy.HostMode", fault::forbidden);
  for (const auto* key : {"slurm-job.vk.io/pre-exec", "htcondor-job.vk.io/pre-exec",
                          "slurm-job.vk.io/singularity-mounts", "interlink.eu/wstunnel-client-commands",
                          "slurm-job.vk.io/singularity-options", "htcondor-job.vk.io/singularity-options"}) {
    check_refused(plan_from("", "", cat("\"", key, R"(":"x")"), config), key, fault::forbidden);
  }
  auto scripted = parse_json(source_file("test/e2e/captured/create-hello.json")).value();
  scripted.as_object()["jobScript"] = "true";
  check_refused(plan::plan_pod(scripted, config, 0), "jobScript", fault::forbidden);
}

TEST_CASE("the line that a refusal names is the one that allows the pod") {
  const auto* const mount = R"("volumeMounts":[{"name":"v","mountPath":"/v"}])";
  const std::vector<std::array<std::string_view, 3>> pods{
      {R"("image":"host","command":["sh"])", "", ""},
      {"", "", R"("slurm-job.vk.io/pre-exec":"true")"},
      {"", R"("runtimeClassName":"gvisor")", ""},
      {mount, R"("volumes":[{"name":"v","hostPath":{"path":"/data/a b"}}])", ""},
      {mount, R"("volumes":[{"name":"v","persistentVolumeClaim":{"claimName":"home"}}])", ""},
      {mount, R"("volumes":[{"name":"v","nfs":{"server":"store","path":"/data"}}])", ""}};
  for (const auto& [container, spec, annotations] : pods) {
    const auto refused = plan_from(container, spec, annotations);
    check_refused(refused, "`Policy: {", fault::forbidden);
    const auto line = replace_all(split(refused.error().message, "`").at(1), "DIRECTORY", "/mnt");
    CAPTURE(line);
    CHECK(plan_from(container, spec, annotations, config::parse(line, "c.yaml").value().values));
  }
}

TEST_CASE("a pod does not run without a protection or a device that it asks for") {
  const auto* const localhost = R"({"type":"Localhost","localhostProfile":"strict"})";
  const auto context = [](std::string_view key, std::string_view value) {
    return cat(R"("securityContext":{")", key, "\":", value, "}");
  };
  for (const auto* key : {"seccompProfile", "appArmorProfile"}) {
    check_refused(plan_from(context(key, localhost)), cat("containers[0].securityContext.", key));
    check_refused(plan_from("", context(key, localhost)), cat("spec.securityContext.", key));
    CHECK(plan_from(context(key, R"({"type":"Unconfined"})"), context(key, localhost)));
  }
  check_refused(plan_from(context("appArmorProfile", R"({"type":"RuntimeDefault"})")), "AppArmor");
  check_refused(plan_from("", "", R"("container.apparmor.security.beta.kubernetes.io/main":"localhost/a")"),
                "AppArmor");
  check_refused(plan_from(R"("volumeMounts":[{"name":"v","mountPath":"/v","recursiveReadOnly":"Enabled"}])"),
                "recursiveReadOnly: needs readOnly");
  check_refused(plan_from("", R"("resourceClaims":[{"name":"gpu","resourceClaimName":"c"}])"), "spec.resourceClaims");
  CHECK(plan_from("", R"("runtimeClassName":"nvidia")"));

  const config::settings open{.policy = {.host_mode = true}};
  const std::string on_the_host = R"("image":"host","command":["sh"],)";
  check_refused(plan_from(on_the_host + context("readOnlyRootFilesystem", "true"), "", "", open), "host mode");
  CHECK(plan_from(on_the_host + context("runAsNonRoot", "true"), "", "", open));
}

TEST_CASE("the pod's own resources size its job, and its memory limit goes into the plan") {
  const auto* const small = R"("resources":{"requests":{"cpu":"1"},"limits":{"memory":"1Gi"}})";
  const auto capped = plan_from(small, R"("resources":{"limits":{"cpu":"16","memory":"3Gi"}})").value();
  CHECK((capped.job.needs.cpus == 16 && capped.job.needs.memory_mib == 3072));
  CHECK(capped.plan.memory_limit == 3 * k8s::gibibyte);

  const auto requested =
      plan_from(small, R"("resources":{"requests":{"cpu":"2","memory":"100Mi"},"limits":{"cpu":"16"}})").value();
  CHECK((requested.job.needs.cpus == 2 && requested.job.needs.memory_mib == 1024 && requested.plan.memory_limit == 0));

  const auto* const asks = R"("env":[{"name":"N","valueFrom":{"resourceFieldRef":{"resource":"limits.cpu"}}}])";
  CHECK(plan_from(asks, R"("resources":{"limits":{"cpu":"16"}})").value().plan.containers[0].env.at("N") == "16");
}

TEST_CASE("a container's own restart policy goes into the plan, and makes a sidecar only of an init container") {
  const auto* const inits = R"("initContainers":[{"name":"side","image":"i","restartPolicy":"Always"},
                                                 {"name":"once","image":"i","restartPolicy":"Never"}])";
  const auto containers = plan_from(R"("restartPolicy":"Always")", inits).value().plan.containers;
  CHECK((containers[0].role == k8s::container_role::sidecar && !containers[0].restart));
  CHECK((containers[1].role == k8s::container_role::init && containers[1].restart == k8s::restart_policy::never));
  CHECK((containers[2].role == k8s::container_role::main && containers[2].restart == k8s::restart_policy::always));
}

TEST_CASE("a pod's attribute is one line of a submit file with no live macro, or is refused") {
  config::settings config;
  config.job.allowed_attributes = {"Project"};
  check_refused(plan_from("", "", R"("htcondor-job.vk.io/attr.Owner":"x")", config), "Owner", fault::forbidden);
  for_all([&] {
    const auto value = *rc::gen::container<std::string>(*rc::gen::inRange<std::size_t>(0, 8),
                                                        rc::gen::elementOf(std::string("$()\"\\\n a1")));
    const auto planned = plan_from("", "", R"("htcondor-job.vk.io/attr.Project":)" + json_string(value), config);
    if (!planned) RC_SUCCEED("refused");
    const auto& lines = planned->job.submit_lines.str();
    const auto text = replace_all(replace_all(lines.substr(lines.find("\nMY.") + 1), "$(DOLLAR)", ""), "\\\"", "");
    RC_ASSERT(!text.contains('\n') && !text.contains('$'));
    RC_ASSERT(to_number(value) || (text.starts_with("MY.Project = \"") && text.find('"', 14) == text.size() - 1));
  });
}

TEST_CASE("the daemon is offered only network probes of a main container's own address") {
  config::settings config;
  config.probes.daemon_networks = strings{"127.0.0.0/8"};
  const auto offered = [&](std::string_view probes, std::string_view annotations = "") {
    const auto planned = plan_from(probes, "", annotations, config).value();
    return plan::daemon_may_probe(planned.plan, planned.plan.containers[0]);
  };
  const std::string tcp = R"("livenessProbe":{"tcpSocket":{"port":80}})";
  CHECK(offered(tcp));
  CHECK_FALSE(offered(tcp + R"(,"startupProbe":{"exec":{"command":["true"]}})"));
  CHECK_FALSE(offered(R"("livenessProbe":{"tcpSocket":{"port":80,"host":"elsewhere"}})"));
  CHECK_FALSE(offered(tcp, R"("htcondor-job.vk.io/network":"private")"));
}

TEST_CASE("a plan of format 1 opens whole, and a later format does not open") {
  const auto stored = source_file("test/formats/1/pods/running/interlink-plan.json");
  CHECK(plan::encode(plan::decode(stored).value()) == trim(stored));
  const auto later = plan::decode(cat(R"({"version":)", plan::format_version + 1, "}"));
  REQUIRE_FALSE(later);
  CHECK(later.error().message.contains(cat("format ", plan::format_version + 1)));
}

TEST_CASE("the job asks for the disk of its images, layers and emptyDirs") {
  config::settings config;
  config.policy.host_paths.emplace_back("/images");
  const auto mib = [&](std::string_view container) {
    const auto* const volumes = R"("volumes":[{"name":"d","emptyDir":{"sizeLimit":"100Mi"}},
                                              {"name":"m","emptyDir":{"sizeLimit":"1Gi","medium":"Memory"}}])";
    const auto mounts =
        cat(R"("volumeMounts":[{"name":"d","mountPath":"/d"},{"name":"m","mountPath":"/m"}],)", container);
    return plan_from(mounts, volumes, "", config).value().job.needs.disk_kib / 1024;
  };
  const auto* const stated = R"("resources":{"limits":{"ephemeral-storage":"500Mi"}})";
  CHECK(mib(R"("image":"/cvmfs/directory")") == 256 + 100);
  CHECK(mib(R"("image":"/images/a.sif")") == 4096 + 256 + 100);
  for (const auto* file : {"a.simg", "a.img", "a.squashfs", "A.SIF"})
    CHECK(mib(cat(R"("image":"/images/)", file, "\"")) == 4096 + 256 + 100);
  CHECK(mib(R"("image":"/images/ubuntu-22.04")") == 256 + 100);
  CHECK(mib(stated) == 4096 + 500);
  config.job.default_disk = k8s::quantity::of(k8s::gibibyte);
  CHECK(mib(R"("image":"i")") == 1024 + 100);
  config.runtime.image_cache = "/cache";
  CHECK(mib(stated) == 500);
}

TEST_CASE("the line that a refusal suggests allows the pod, and keeps what the policy allowed before") {
  const auto plan_with = [](const config::settings& config) {
    return plan_from(R"("volumeMounts":[{"name":"v","mountPath":"/v"},{"name":"e","mountPath":"/e"}])",
                     R"("runtimeClassName":"plain","volumes":[{"name":"v","hostPath":{"path":"/a, b"}},
                                                              {"name":"e","emptyDir":{}}])",
                     R"("htcondor-job.vk.io/stage-in.e":"https://h/new/x?sig=secret")", config);
  };
  config::settings config;
  auto& policy = config.policy;
  policy.transfer_urls = {config::transfer_url::parse("https://h/old/").value()};
  for (int refusals = 0; refusals < 3; ++refusals) {
    const auto planned = plan_with(config);
    REQUIRE_FALSE(planned);
    const auto line = split(planned.error().message, "`").at(1);
    CHECK_FALSE(line.contains("secret"));
    const auto pasted = config::parse(line, "c.yaml").value().values.policy;
    if (line.contains("HostPaths")) policy.host_paths = pasted.host_paths;
    if (line.contains("RuntimeClasses")) policy.runtime_classes = pasted.runtime_classes;
    if (line.contains("TransferURLs")) policy.transfer_urls = pasted.transfer_urls;
  }
  CHECK(plan_with(config));
  CHECK(policy.host_paths == strings{"/cvmfs", "/a, b"});
  CHECK(policy.runtime_classes == strings{"nvidia", "runc", "crun", "plain"});
  CHECK(policy.transfer_urls.at(0).text() == "https://h/old/");
}

TEST_CASE("the refusal of a claim names no other claim, and suggests no line that would drop one") {
  config::settings config;
  const auto refusal = [&config] {
    return plan_from(R"("volumeMounts":[{"name":"v","mountPath":"/v"}])",
                     R"("volumes":[{"name":"v","persistentVolumeClaim":{"claimName":"mine"}}])", "", config)
        .error()
        .message;
  };
  CHECK(refusal().contains("`Policy: {Claims: {"));
  config.policy.claims["rival/plans"] = "/data/rival";
  CHECK(refusal().contains("/mine\": DIRECTORY"));
  CHECK_FALSE(refusal().contains("rival"));
  CHECK_FALSE(refusal().contains("`Policy: {"));
}

TEST_CASE("an nfs volume is a directory of the closest export") {
  config::settings config;
  config.policy.nfs = {{"store:/", "/mnt/all"}, {"store:/data", "/mnt/data"}};
  const auto planned = [&](std::string_view server, std::string_view path) {
    return plan_from(R"("volumeMounts":[{"name":"v","mountPath":"/v"}])",
                     cat(R"("volumes":[{"name":"v","nfs":{"server":")", server, R"(","path":")", path, "\"}}]"), "",
                     config);
  };
  const auto directory = [&](std::string_view path) {
    return split(planned("Store", path).value().plan.volumes[0].host_path, "/");
  };
  CHECK(directory("/data/run7/") == strings{"mnt", "data", "run7"});
  CHECK(directory("/database") == strings{"mnt", "all", "database"});
  check_refused(planned("other", "/data"), "Policy.NFS", fault::forbidden);
  check_refused(planned("store", "/data/../etc"), "nfs.path");
}

TEST_CASE("a plan carries only the logins of its own registries") {
  config::settings config;
  config.runtime.logins = {
      {"docker.io", {"hub"}}, {"reg.example", {"all"}}, {k8s::login_scope("reg.example/team"), {"team"}}};
  const auto login = [&](std::string_view image) {
    return plan_from(cat(R"("image":")", image, "\""), "", "", config).value().plan.containers[0].login;
  };
  CHECK(login("nginx") == "hub");
  CHECK(login("reg.example/team/app:1") == "team");
  CHECK(login("oras://reg.example/teammate/app") == "all");
  CHECK(login("reg.example.evil/team/app").empty());

  auto planned = plan_from(R"("image":"reg.example/team/app")", "", "", config).value().plan;
  plan::add_logins(planned, {{"*.example", {"own", "all"}}});
  const auto source = plan::image_of(planned.containers[0]);
  CHECK(source.logins == strings{"own", "all", "team"});
  string_map message;
  plan::put_logins(message, source);
  CHECK(message.at("main") == "own");
  CHECK(plan::find_logins(message, "main") == source.logins);
  CHECK(plan::find_logins({{"main", ""}}, "main") == strings{});
}

TEST_CASE("an image volume is planned by the rules for images") {
  config::settings config;
  config.runtime.logins = {{"reg.example", {"site"}}};
  const auto with_volume = [&](std::string_view reference) {
    return plan_from(R"("volumeMounts":[{"name":"v","mountPath":"/v"}])",
                     cat(R"("volumes":[{"name":"v","image":{"reference":")", reference, "\"}}]"), "", config);
  };
  const auto pulled = with_volume("reg.example/data").value();
  const auto image = pulled.plan.volumes.at(0).image.value();
  CHECK((image.pull == k8s::pull_policy::always && image.logins == strings{"site"}));
  CHECK(pulled.plan.version == 2);
  CHECK(pulled.job.needs.disk_kib > plan_from("").value().job.needs.disk_kib);
  CHECK(with_volume("/cvmfs/data").value().plan.volumes.at(0).allowed_roots == config.policy.host_paths);
  check_refused(with_volume("/etc"), "image.reference", fault::forbidden);
  for (const auto* other : {"host", "oras://reg.example/data", ""})
    check_refused(with_volume(other), "image.reference");
}

TEST_CASE("a pull secret's logins match and come in the order of a kubelet's") {
  k8s::registry_logins logins;
  for (const auto* key : {"*.example.org", "r*g*.example.*", "reg.example.org", "https://reg.example.org/v2/te",
                          "reg.example.org/team/", "*.example.org:5000", "https://index.docker.io/v1/"})
    logins[k8s::kubelet_login_scope(key)].emplace_back(key);
  const auto matching = [&](std::string_view image) {
    return k8s::logins_for(k8s::image_name::parse(image).value(), logins);
  };
  CHECK(matching("reg.example.org/team/app") == strings{"reg.example.org/team/", "https://reg.example.org/v2/te",
                                                        "reg.example.org", "r*g*.example.*", "*.example.org"});
  CHECK(matching("other.example.org:5000/app") == strings{"*.example.org:5000"});
  CHECK(matching("nginx") == strings{"https://index.docker.io/v1/"});
  for (const auto* image : {"example.org/a", "a.b.example.org/a", "a.example.org.net/a", "a.example.org:1/a"})
    CHECK(matching(image).empty());
}

TEST_CASE("fields that cannot be done are refused by name") {
  check_refused(plan_from("", R"("os":{"name":"windows"})"), "spec.os.name");
  check_refused(plan_from(R"("env":[{"name":"A","valueFrom":{"fileKeyRef":{"key":"K"}}}])"), "fileKeyRef.path");
  check_refused(plan_from(R"("restartPolicyRules":[{"action":"RestartAllContainers"}])"), "restartPolicyRules");
}

TEST_CASE("a token is closed to others if the pod has one user or an fsGroup") {
  const auto modes = [](std::string_view context, std::string_view first) {
    const auto pod = cat(R"({"metadata":{"uid":"u","name":"n"},"spec":{"securityContext":{)", context,
                         R"(},"initContainers":[{"name":"i","image":"i","securityContext":{)", first,
                         R"(}}],"containers":[{"name":"c","image":"i","volumeMounts":[{"name":"v","mountPath":"/v"}]}],
                         "volumes":[{"name":"v","projected":{"defaultMode":388,
                         "sources":[{"serviceAccountToken":{"path":"token"}}]}}]}})");
    const auto* const handed = R"({"projectedvolumemaps":[{"metadata":{"name":"v"},"data":{"ca":"","token":""}}]})";
    const auto request = parse_json(cat(R"({"pod":)", pod, R"(,"container":[)", handed, "]}")).value();
    const auto files = plan::plan_pod(request, {}, 0).value().plan.volumes.at(0).files;
    return std::pair(files.at(0).mode, files.at(1).mode);
  };
  CHECK(modes("", "") == std::pair(0604U, 0604U));
  CHECK(modes(R"("runAsUser":5)", "") == std::pair(0604U, 0600U));
  CHECK(modes(R"("runAsUser":5)", R"("runAsUser":6)") == std::pair(0604U, 0604U));
  CHECK(modes(R"("fsGroup":7)", "") == std::pair(0644U, 0640U));
}

TEST_CASE("the fields that are newer than Kubernetes 1.34 are refused by name, unless they say the default") {
  const auto with_volume = [](std::string_view source) {
    return plan_from(R"("volumeMounts":[{"name":"v","mountPath":"/v"}])",
                     cat(R"("volumes":[{"name":"v",)", source, "}]"));
  };
  check_refused(with_volume(R"("emptyDir":{"mode":448})"), "emptyDir.mode");
  CHECK(with_volume(R"("emptyDir":{"mode":511})"));
  check_refused(with_volume(R"("configMap":{"name":"c","defaultUser":0})"), "configMap.defaultUser");
  check_refused(with_volume(R"("configMap":{"name":"c","items":[{"key":"k","path":"k","user":1}]})"), ".user");
  check_refused(with_volume(R"("projected":{"sources":[{"serviceAccountToken":{"path":"t","user":1}}]})"), ".user");
  check_refused(with_volume(R"("projected":{"sources":[{"podCertificate":{"signerName":"s"}}]})"), "podCertificate");
  check_refused(with_volume(R"("projected":{"sources":[{"clusterTrustBundle":{"path":"t"}}]})"), "clusterTrustBundle");
  check_refused(plan_from(R"("volumeMounts":[{"name":"v","mountPath":"/v","bindMountOptions":["noexec"]}])"),
                "bindMountOptions");
  check_refused(plan_from(R"("readinessProbe":{"httpGet":{"port":80,"protocol":"HTTP2"}})"), "httpGet.protocol");
  CHECK(plan_from(R"("readinessProbe":{"httpGet":{"port":80,"protocol":"HTTP1"}})"));
  check_refused(plan_from(R"("readinessProbe":{"grpc":{"port":80,"mode":"TLS"}})"), "grpc.mode");
  CHECK(plan_from(R"("readinessProbe":{"grpc":{"port":80,"mode":"Plaintext"}})"));
}

TEST_CASE("a gang needs a link, a size and a name") {
  config::settings linked;
  linked.link.emplace();
  const std::string size = R"("htcondor-job.vk.io/gang-size":" 3")";
  const std::string name = R"("htcondor-job.vk.io/gang":"g")";
  CHECK(plan_from("", "", size + "," + name, linked).value().gang.size == 3);
  check_refused(plan_from("", "", size + "," + name), "no Link section");
  check_refused(plan_from("", "", size, linked), "no controller");
  check_refused(plan_from("", "", name, linked), "gang-size");
  check_refused(plan_from("", "", name + R"(,"htcondor-job.vk.io/gang-size":"many")", linked), "must be a number");
}

TEST_CASE("a gang is named by Kueue's pod group, or else by the pod's controller") {
  config::settings linked;
  linked.link.emplace();
  const auto gang_of = [&linked](std::string_view metadata) {
    const auto body = cat(R"({"pod":{"metadata":{"uid":"u","name":"n",)", metadata,
                          R"(},"spec":{"containers":[{"name":"main","image":"img"}]}}})");
    return plan::plan_pod(parse_json(body).value(), linked, 0).value().gang.name.str();
  };
  CHECK(gang_of(R"("labels":{"kueue.x-k8s.io/pod-group-name":"ranks"},
                   "annotations":{"kueue.x-k8s.io/pod-group-total-count":"2"})") == "ranks");
  CHECK(gang_of(R"("ownerReferences":[{"name":"x","uid":"1"},{"name":"job","uid":"2","controller":true}],
                   "annotations":{"htcondor-job.vk.io/gang-size":"2"})") == "job/2");
}
