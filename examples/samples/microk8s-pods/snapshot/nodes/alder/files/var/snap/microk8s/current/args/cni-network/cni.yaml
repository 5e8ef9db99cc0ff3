# Stands in for the manifest of several thousand lines that a real node has.
kind: ServiceAccount
apiVersion: v1
metadata: {name: calico-node, namespace: kube-system}
---
kind: DaemonSet
apiVersion: apps/v1
metadata: {name: calico-node, namespace: kube-system}
spec:
  template:
    spec:
      containers:
        - name: calico-node
          env:
            - name: CALICO_IPV4POOL_CIDR
              value: "10.1.0.0/16"
