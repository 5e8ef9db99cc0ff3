# Calico as its operator installs it in the lab: the lab's images, and VXLAN between all nodes.
apiVersion: operator.tigera.io/v1
kind: Installation
metadata: {name: default}
spec:
  registry: localhost/
  imagePath: lab
  flexVolumePath: None
  kubeletVolumePluginPath: None
  calicoNetwork:
    bgp: Disabled
    linuxDataplane: Iptables
    ipPools: [{cidr: "@POD_RANGE@", encapsulation: VXLAN}]
---
apiVersion: operator.tigera.io/v1
kind: APIServer
metadata: {name: default}
spec: {}
