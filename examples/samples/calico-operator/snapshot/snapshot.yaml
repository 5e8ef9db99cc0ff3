format: 1
listed:
- poddisruptionbudgets.policy
- networkpolicies.networking.k8s.io
- deployments.apps
- statefulsets.apps
- daemonsets.apps
- configmaps
- endpoints
- ipamblocks.crd.projectcalico.org
- ipamhandles.crd.projectcalico.org
- blockaffinities.crd.projectcalico.org
- ipreservations.crd.projectcalico.org
- bgppeers.crd.projectcalico.org
- bgpconfigurations.crd.projectcalico.org
- bgpfilters.crd.projectcalico.org
- networkpolicies.crd.projectcalico.org
- globalnetworkpolicies.crd.projectcalico.org
- networksets.crd.projectcalico.org
- globalnetworksets.crd.projectcalico.org
- stagednetworkpolicies.crd.projectcalico.org
- stagedglobalnetworkpolicies.crd.projectcalico.org
- stagedkubernetesnetworkpolicies.crd.projectcalico.org
apis: [v1, apps/v1, networking.k8s.io/v1, policy/v1, crd.projectcalico.org/v1, operator.tigera.io/v1]
absent:
  alder:
  - /etc/environment
  - /etc/iptables/rules.v4
  - /etc/ufw/user.rules
  - /etc/systemd/system/containerd.service.d/http-proxy.conf
  - /etc/default/kubelet
  - /etc/sysconfig/kubelet
  - /var/lib/kubelet/kubeadm-flags.env
