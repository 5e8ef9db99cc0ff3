apiVersion: v1
items:
- apiVersion: apps/v1
  kind: DaemonSet
  metadata:
    name: calico-node
    namespace: kube-system
    uid: b9caaadc-79e5-5029-9124-c49a4cb7ab14
  spec:
    template:
      spec:
        hostNetwork: true
        containers:
        - name: calico-node
          env:
          - name: CALICO_IPV4POOL_CIDR
            value: 10.1.0.0/16
kind: List
