kind: PinWorkload
workload: kube-system/deployment/coredns
role: control-plane
