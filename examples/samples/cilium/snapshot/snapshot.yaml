format: 1
listed:
- poddisruptionbudgets.policy
- networkpolicies.networking.k8s.io
- deployments.apps
- statefulsets.apps
- daemonsets.apps
- configmaps
- endpoints
- ciliumnetworkpolicies.cilium.io
- ciliumclusterwidenetworkpolicies.cilium.io
- ciliumcidrgroups.cilium.io
- ciliumegressgatewaypolicies.cilium.io
- ciliumnodeconfigs.cilium.io
apis: [v1, apps/v1, networking.k8s.io/v1, policy/v1, cilium.io/v2]
absent:
  alder:
  - /etc/environment
  - /etc/iptables/rules.v4
  - /etc/ufw/user.rules
  - /etc/systemd/system/containerd.service.d/http-proxy.conf
  - /etc/default/kubelet
  - /etc/sysconfig/kubelet
  - /var/lib/kubelet/kubeadm-flags.env
