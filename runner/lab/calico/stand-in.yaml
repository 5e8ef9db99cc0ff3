apiVersion: v1
kind: ServiceAccount
metadata: {name: calico-node, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: calico-node}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{kind: ServiceAccount, name: calico-node, namespace: kube-system}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: calico-node, namespace: kube-system}
spec:
  selector: {matchLabels: {k8s-app: calico-node}}
  template:
    metadata: {labels: {k8s-app: calico-node}}
    spec:
      hostNetwork: true
      serviceAccountName: calico-node
      tolerations: [{operator: Exists}]
      terminationGracePeriodSeconds: 1
      containers:
      - name: calico-node
        image: localhost/lab/labnet:1
        command: [sh, /config/script]
        securityContext: {capabilities: {add: [NET_ADMIN]}}
        readinessProbe: {exec: {command: [test, -e, /tmp/ready]}, periodSeconds: 1}
        env:
        - {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
        - {name: ADDRESS, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}
        - name: CALICO_IPV4POOL_CIDR
          value: "@POD_RANGE@"
        volumeMounts: [{name: config, mountPath: /config}]
      volumes: [{name: config, configMap: {name: calico-node}}]
