format: 1
listed:
- poddisruptionbudgets.policy
- networkpolicies.networking.k8s.io
- deployments.apps
- statefulsets.apps
- daemonsets.apps
- configmaps
- endpoints
apis: [v1, apps/v1, networking.k8s.io/v1, policy/v1]
absent:
  alder:
  - /etc/environment
  - /etc/iptables/rules.v4
  - /etc/ufw/user.rules
