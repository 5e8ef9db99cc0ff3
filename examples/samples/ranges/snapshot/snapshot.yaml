format: 1
listed: [poddisruptionbudgets.policy, networkpolicies.networking.k8s.io, deployments.apps, statefulsets.apps, endpoints]
apis: [v1, apps/v1, networking.k8s.io/v1, policy/v1]
absent:
  alder:
  - /etc/default/kubelet
  - /etc/environment
  - /etc/iptables/rules.v4
  - /etc/sysconfig/kubelet
  - /etc/systemd/system/containerd.service.d/http-proxy.conf
  - /etc/ufw/user.rules
