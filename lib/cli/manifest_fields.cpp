#include "cli/manifest_fields.hpp"

#include "daemon/config/unknown_keys.hpp"

namespace interlink::cli {
namespace {

/// The types of core/v1 as of Kubernetes 1.37. FIELD:TYPE holds one object of that type, or a list of them.
/// test/e2e/test_manifest_fields.py compares this with an API server's OpenAPI document.
constexpr std::string_view core_types = R"(
AWSElasticBlockStoreVolumeSource = fsType partition readOnly volumeID;
Affinity = nodeAffinity:NodeAffinity podAffinity:PodAffinity podAntiAffinity:PodAntiAffinity;
AppArmorProfile = localhostProfile type;
AzureDiskVolumeSource = cachingMode diskName diskURI fsType kind readOnly;
AzureFileVolumeSource = readOnly secretName shareName;
CSIVolumeSource = driver fsType nodePublishSecretRef:LocalObjectReference readOnly volumeAttributes;
Capabilities = add drop;
CephFSVolumeSource = monitors path readOnly secretFile secretRef:LocalObjectReference user;
CinderVolumeSource = fsType readOnly secretRef:LocalObjectReference volumeID;
ClusterTrustBundleProjection = labelSelector:LabelSelector name optional path signerName user;
ConfigMap = apiVersion binaryData data immutable kind metadata:ObjectMeta;
ConfigMapEnvSource = name optional;
ConfigMapKeySelector = key name optional;
ConfigMapProjection = items:KeyToPath name optional;
ConfigMapVolumeSource = defaultMode defaultUser items:KeyToPath name optional;
Container = args command env:EnvVar envFrom:EnvFromSource image imagePullPolicy lifecycle:Lifecycle
  livenessProbe:Probe name ports:ContainerPort readinessProbe:Probe resizePolicy:ContainerResizePolicy
  resources:ResourceRequirements restartPolicy restartPolicyRules:ContainerRestartRule securityContext:SecurityContext
  startupProbe:Probe stdin stdinOnce terminationMessagePath terminationMessagePolicy tty volumeDevices:VolumeDevice
  volumeMounts:VolumeMount workingDir;
ContainerPort = containerPort hostIP hostPort name protocol;
ContainerResizePolicy = resourceName restartPolicy;
ContainerRestartRule = action exitCodes:ContainerRestartRuleOnExitCodes;
ContainerRestartRuleOnExitCodes = operator values;
DownwardAPIProjection = items:DownwardAPIVolumeFile;
DownwardAPIVolumeFile = fieldRef:ObjectFieldSelector mode path resourceFieldRef:ResourceFieldSelector user;
DownwardAPIVolumeSource = defaultMode defaultUser items:DownwardAPIVolumeFile;
EmptyDirVolumeSource = medium mode sizeLimit;
EnvFromSource = configMapRef:ConfigMapEnvSource prefix secretRef:SecretEnvSource;
EnvVar = name value valueFrom:EnvVarSource;
EnvVarSource = configMapKeyRef:ConfigMapKeySelector fieldRef:ObjectFieldSelector fileKeyRef:FileKeySelector
  resourceFieldRef:ResourceFieldSelector secretKeyRef:SecretKeySelector;
EphemeralContainer = args command env:EnvVar envFrom:EnvFromSource image imagePullPolicy lifecycle:Lifecycle
  livenessProbe:Probe name ports:ContainerPort readinessProbe:Probe resizePolicy:ContainerResizePolicy
  resources:ResourceRequirements restartPolicy restartPolicyRules:ContainerRestartRule securityContext:SecurityContext
  startupProbe:Probe stdin stdinOnce targetContainerName terminationMessagePath terminationMessagePolicy tty
  volumeDevices:VolumeDevice volumeMounts:VolumeMount workingDir;
EphemeralVolumeSource = volumeClaimTemplate:PersistentVolumeClaimTemplate;
EvictionResponder = name priority;
ExecAction = command;
FCVolumeSource = fsType lun readOnly targetWWNs wwids;
FileKeySelector = key optional path volumeName;
FlexVolumeSource = driver fsType options readOnly secretRef:LocalObjectReference;
FlockerVolumeSource = datasetName datasetUUID;
GCEPersistentDiskVolumeSource = fsType partition pdName readOnly;
GRPCAction = mode port service;
GitRepoVolumeSource = directory repository revision;
GlusterfsVolumeSource = endpoints path readOnly;
HTTPGetAction = host httpHeaders:HTTPHeader path port protocol scheme;
HTTPHeader = name value;
HostAlias = hostnames ip;
HostPathVolumeSource = path type;
ISCSIVolumeSource = chapAuthDiscovery chapAuthSession fsType initiatorName iqn iscsiInterface lun portals readOnly
  secretRef:LocalObjectReference targetPortal;
ImageVolumeSource = pullPolicy reference;
KeyToPath = key mode path user;
LabelSelector = matchExpressions:LabelSelectorRequirement matchLabels;
LabelSelectorRequirement = key operator values;
Lifecycle = postStart:LifecycleHandler preStop:LifecycleHandler stopSignal;
LifecycleHandler = exec:ExecAction httpGet:HTTPGetAction sleep:SleepAction tcpSocket:TCPSocketAction;
List = apiVersion items kind metadata:ListMeta;
ListMeta = continue remainingItemCount resourceVersion selfLink;
LocalObjectReference = name;
ManagedFieldsEntry = apiVersion fieldsType fieldsV1 manager operation subresource time;
NFSVolumeSource = path readOnly server;
NodeAffinity = preferredDuringSchedulingIgnoredDuringExecution:PreferredSchedulingTerm
  requiredDuringSchedulingIgnoredDuringExecution:NodeSelector;
NodeSelector = nodeSelectorTerms:NodeSelectorTerm;
NodeSelectorRequirement = key operator values;
NodeSelectorTerm = matchExpressions:NodeSelectorRequirement matchFields:NodeSelectorRequirement;
ObjectFieldSelector = apiVersion fieldPath;
ObjectMeta = annotations creationTimestamp deletionGracePeriodSeconds deletionTimestamp finalizers generateName
  generation labels managedFields:ManagedFieldsEntry name namespace ownerReferences:OwnerReference resourceVersion
  selfLink uid;
OwnerReference = apiVersion blockOwnerDeletion controller kind name uid;
PersistentVolumeClaimSpec = accessModes dataSource:TypedLocalObjectReference dataSourceRef:TypedObjectReference
  resources:VolumeResourceRequirements selector:LabelSelector storageClassName volumeAttributesClassName volumeMode
  volumeName;
PersistentVolumeClaimTemplate = metadata:ObjectMeta spec:PersistentVolumeClaimSpec;
PersistentVolumeClaimVolumeSource = claimName readOnly;
PhotonPersistentDiskVolumeSource = fsType pdID;
Pod = apiVersion kind metadata:ObjectMeta spec:PodSpec status;
PodAffinity = preferredDuringSchedulingIgnoredDuringExecution:WeightedPodAffinityTerm
  requiredDuringSchedulingIgnoredDuringExecution:PodAffinityTerm;
PodAffinityTerm = labelSelector:LabelSelector matchLabelKeys mismatchLabelKeys namespaceSelector:LabelSelector
  namespaces topologyKey;
PodAntiAffinity = preferredDuringSchedulingIgnoredDuringExecution:WeightedPodAffinityTerm
  requiredDuringSchedulingIgnoredDuringExecution:PodAffinityTerm;
PodCertificateProjection = certificateChainPath credentialBundlePath keyPath keyType maxExpirationSeconds signerName
  user userAnnotations;
PodDNSConfig = nameservers options:PodDNSConfigOption searches;
PodDNSConfigOption = name value;
PodOS = name;
PodReadinessGate = conditionType;
PodResourceClaim = name resourceClaimName resourceClaimTemplateName;
PodSchedulingGate = name;
PodSchedulingGroup = podGroupName;
PodSecurityContext = appArmorProfile:AppArmorProfile fsGroup fsGroupChangePolicy runAsGroup runAsNonRoot runAsUser
  seLinuxChangePolicy seLinuxOptions:SELinuxOptions seccompProfile:SeccompProfile supplementalGroups
  supplementalGroupsPolicy sysctls:Sysctl windowsOptions:WindowsSecurityContextOptions;
PodSpec = activeDeadlineSeconds affinity:Affinity automountServiceAccountToken containers:Container
  dnsConfig:PodDNSConfig dnsPolicy enableServiceLinks ephemeralContainers:EphemeralContainer
  evictionResponders:EvictionResponder hostAliases:HostAlias hostIPC hostNetwork hostPID hostUsers hostname
  hostnameOverride imagePullSecrets:LocalObjectReference initContainers:Container nodeName nodeSelector os:PodOS
  overhead preemptionPolicy priority priorityClassName readinessGates:PodReadinessGate resourceClaims:PodResourceClaim
  resources:ResourceRequirements restartPolicy runtimeClassName schedulerName schedulingGates:PodSchedulingGate
  schedulingGroup:PodSchedulingGroup securityContext:PodSecurityContext serviceAccount serviceAccountName
  setHostnameAsFQDN shareProcessNamespace subdomain terminationGracePeriodSeconds tolerations:Toleration
  topologySpreadConstraints:TopologySpreadConstraint volumes:Volume;
PortworxVolumeSource = fsType readOnly volumeID;
PreferredSchedulingTerm = preference:NodeSelectorTerm weight;
Probe = exec:ExecAction failureThreshold grpc:GRPCAction httpGet:HTTPGetAction initialDelaySeconds periodSeconds
  successThreshold tcpSocket:TCPSocketAction terminationGracePeriodSeconds timeoutSeconds;
ProjectedVolumeSource = defaultMode defaultUser sources:VolumeProjection;
QuobyteVolumeSource = group readOnly registry tenant user volume;
RBDVolumeSource = fsType image keyring monitors pool readOnly secretRef:LocalObjectReference user;
ResourceClaim = name request;
ResourceFieldSelector = containerName divisor resource;
ResourceRequirements = claims:ResourceClaim limits requests;
SELinuxOptions = level role type user;
ScaleIOVolumeSource = fsType gateway protectionDomain readOnly secretRef:LocalObjectReference sslEnabled storageMode
  storagePool system volumeName;
SeccompProfile = localhostProfile type;
Secret = apiVersion data immutable kind metadata:ObjectMeta stringData type;
SecretEnvSource = name optional;
SecretKeySelector = key name optional;
SecretProjection = items:KeyToPath name optional;
SecretVolumeSource = defaultMode defaultUser items:KeyToPath optional secretName;
SecurityContext = allowPrivilegeEscalation appArmorProfile:AppArmorProfile capabilities:Capabilities privileged
  procMount readOnlyRootFilesystem runAsGroup runAsNonRoot runAsUser seLinuxOptions:SELinuxOptions
  seccompProfile:SeccompProfile windowsOptions:WindowsSecurityContextOptions;
ServiceAccountTokenProjection = audience expirationSeconds path user;
SleepAction = seconds;
StorageOSVolumeSource = fsType readOnly secretRef:LocalObjectReference volumeName volumeNamespace;
Sysctl = name value;
TCPSocketAction = host port;
Toleration = effect key operator tolerationSeconds value;
TopologySpreadConstraint = labelSelector:LabelSelector matchLabelKeys maxSkew minDomains nodeAffinityPolicy
  nodeTaintsPolicy topologyKey whenUnsatisfiable;
TypedLocalObjectReference = apiGroup kind name;
TypedObjectReference = apiGroup kind name namespace;
Volume = awsElasticBlockStore:AWSElasticBlockStoreVolumeSource azureDisk:AzureDiskVolumeSource
  azureFile:AzureFileVolumeSource cephfs:CephFSVolumeSource cinder:CinderVolumeSource configMap:ConfigMapVolumeSource
  csi:CSIVolumeSource downwardAPI:DownwardAPIVolumeSource emptyDir:EmptyDirVolumeSource
  ephemeral:EphemeralVolumeSource fc:FCVolumeSource flexVolume:FlexVolumeSource flocker:FlockerVolumeSource
  gcePersistentDisk:GCEPersistentDiskVolumeSource gitRepo:GitRepoVolumeSource glusterfs:GlusterfsVolumeSource
  hostPath:HostPathVolumeSource image:ImageVolumeSource iscsi:ISCSIVolumeSource name nfs:NFSVolumeSource
  persistentVolumeClaim:PersistentVolumeClaimVolumeSource photonPersistentDisk:PhotonPersistentDiskVolumeSource
  portworxVolume:PortworxVolumeSource projected:ProjectedVolumeSource quobyte:QuobyteVolumeSource rbd:RBDVolumeSource
  scaleIO:ScaleIOVolumeSource secret:SecretVolumeSource storageos:StorageOSVolumeSource
  vsphereVolume:VsphereVirtualDiskVolumeSource;
VolumeDevice = devicePath name;
VolumeMount = bindMountOptions mountPath mountPropagation name readOnly recursiveReadOnly subPath subPathExpr;
VolumeProjection = clusterTrustBundle:ClusterTrustBundleProjection configMap:ConfigMapProjection
  downwardAPI:DownwardAPIProjection podCertificate:PodCertificateProjection secret:SecretProjection
  serviceAccountToken:ServiceAccountTokenProjection;
VolumeResourceRequirements = limits requests;
VsphereVirtualDiskVolumeSource = fsType storagePolicyID storagePolicyName volumePath;
WeightedPodAffinityTerm = podAffinityTerm:PodAffinityTerm weight;
WindowsSecurityContextOptions = gmsaCredentialSpec gmsaCredentialSpecName hostProcess runAsUserName;
)";

/// From a field's name to its type, which is empty if it has no fields to check.
using field_types = string_map;

const field_types& fields_of_type(std::string_view type) {
  static const auto types = [] {
    std::map<std::string, field_types, std::less<>> all;
    for (const auto& definition : split(core_types, ";")) {
      const auto words = split(definition, " =\n");
      for (std::size_t at = 1; at < words.size(); ++at) {
        std::string_view rest = words[at];
        const std::string name(take_until(rest, ':'));
        all[words.front()][name] = rest;
      }
    }
    return all;
  }();
  return types.at(std::string(type));
}

[[noreturn]] void refuse_field(const field& unknown, const std::string& name, const field_types& known) {
  config::known_keys candidates;
  for (const auto& [each, type] : known) candidates.insert({.key = each});
  const auto nearest = config::nearest_key({.key = name}, candidates).key;
  if (config::is_near_miss(name, nearest)) unknown.refuse(cat("unknown field; did you mean ", nearest, "?"));
  unknown.refuse("unknown field; check its spelling and its indentation");
}

}  // namespace

void refuse_unknown_fields(const field& object, std::string_view kind) {
  const auto& known = fields_of_type(kind);
  for (const auto& [name, member] : object.members()) {
    const auto found = known.find(name);
    if (found == known.end()) refuse_field(member, name, known);
    const auto& type = found->second;
    if (type.empty() || !member) continue;
    const auto items = member.value().is_array() ? member.items() : std::vector{member};
    for (const auto& item : items) refuse_unknown_fields(item, type);
  }
}

}  // namespace interlink::cli
