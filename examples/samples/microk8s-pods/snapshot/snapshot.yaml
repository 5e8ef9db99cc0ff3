# A made-up cluster, cut down to the fields and lines that matter to the plan.
format: 1
serverVersion: v1.32.3
listed:
  - bgpconfigurations.crd.projectcalico.org
  - bgpfilters.crd.projectcalico.org
  - bgppeers.crd.projectcalico.org
  - configmaps
  - cronjobs.batch
  - deployments.apps
  - globalnetworkpolicies.crd.projectcalico.org
  - globalnetworksets.crd.projectcalico.org
  - ipamhandles.crd.projectcalico.org
  - ipreservations.crd.projectcalico.org
  - networkpolicies.crd.projectcalico.org
  - networksets.crd.projectcalico.org
  - services
  - stagedglobalnetworkpolicies.crd.projectcalico.org
  - stagedkubernetesnetworkpolicies.crd.projectcalico.org
  - stagednetworkpolicies.crd.projectcalico.org
  - statefulsets.apps
absent:
  alder:
    - /etc/iptables/rules.v4
    - /etc/microk8s.yaml
    - /etc/ufw/user.rules
    - /var/snap/microk8s/current/var/lock/clustered.lock
    - /var/snap/microk8s/current/var/lock/no-cert-reissue
    - /var/snap/microk8s/current/var/lock/no-flanneld
  birch:
    - /etc/iptables/rules.v4
    - /etc/microk8s.yaml
    - /etc/ufw/user.rules
    - /var/snap/microk8s/current/var/lock/no-flanneld
