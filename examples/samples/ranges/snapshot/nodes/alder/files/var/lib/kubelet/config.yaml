kind: KubeletConfiguration
clusterDNS:
- 10.96.0.10
