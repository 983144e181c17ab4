# The configuration of the systemd service. docs/reference/configuration.md describes every key.

# Only the user interlink can open it. Run interLink's API server as that user, with
# SidecarURL: unix:///run/interlink-htcondor/plugin.sock
Socket: /run/interlink-htcondor/plugin.sock
DataRootFolder: /var/lib/interlink-htcondor/data
ContainerRuntime: apptainer
