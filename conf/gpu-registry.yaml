# Common data-centre GPUs by PCI vendor id and device id, for Inventory.GPURegistry.
# `interlink-htcondor inventory discover` prints the ids of a machine's GPUs. Interface and Memory are optional.
"10de":
  Name: nvidia
  Devices:
    "1db1": {Model: V100, Interface: SXM2, Memory: 16Gi}
    "1db4": {Model: V100, Interface: PCIe, Memory: 16Gi}
    "1db5": {Model: V100, Interface: SXM2, Memory: 32Gi}
    "1db6": {Model: V100, Interface: PCIe, Memory: 32Gi}
    "1eb8": {Model: T4, Interface: PCIe, Memory: 16Gi}
    "20b0": {Model: A100, Interface: SXM4, Memory: 40Gi}
    "20b2": {Model: A100, Interface: SXM4, Memory: 80Gi}
    "20b5": {Model: A100, Interface: PCIe, Memory: 80Gi}
    "20b7": {Model: A30, Interface: PCIe, Memory: 24Gi}
    "20f1": {Model: A100, Interface: PCIe, Memory: 40Gi}
    "2235": {Model: A40, Interface: PCIe, Memory: 48Gi}
    "2236": {Model: A10, Interface: PCIe, Memory: 24Gi}
    "2330": {Model: H100, Interface: SXM5, Memory: 80Gi}
    "2331": {Model: H100, Interface: PCIe, Memory: 80Gi}
    "26b5": {Model: L40, Interface: PCIe, Memory: 48Gi}
    "26b9": {Model: L40S, Interface: PCIe, Memory: 48Gi}
    "27b8": {Model: L4, Interface: PCIe, Memory: 24Gi}
"1002":
  Name: amd
  Devices:
    "738c": {Model: MI100, Interface: PCIe, Memory: 32Gi}
    "740f": {Model: MI210, Interface: PCIe, Memory: 64Gi}
    "74a1": {Model: MI300X, Interface: OAM, Memory: 192Gi}
