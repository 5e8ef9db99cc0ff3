# The objects that Cilium's chart renders, as far as a move reads or changes them. Routing is native, with a direct
# route to each node.
apiVersion: v1
kind: ServiceAccount
metadata: {name: cilium, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: cilium}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{kind: ServiceAccount, name: cilium, namespace: kube-system}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: cilium-config, namespace: kube-system}
data:
  ipam: "@IPAM@"
  cluster-pool-ipv4-cidr: "@POD_RANGE@"
  cluster-pool-ipv4-mask-size: "24"
  enable-ipv4: "true"
  enable-ipv6: "false"
  enable-ipv4-masquerade: "true"
  routing-mode: native
  auto-direct-node-routes: "true"
  ipv4-native-routing-cidr: "@POD_RANGE@"
  kube-proxy-replacement: "false"
  identity-allocation-mode: crd
  # The stand-in creates no CiliumEndpoints, so the operator would keep deleting CoreDNS's pods.
  unmanaged-pod-watcher-interval: "0"
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: cilium-operator, namespace: kube-system}
spec:
  selector: {matchLabels: {name: cilium-operator}}
  template:
    metadata: {labels: {name: cilium-operator}}
    spec:
      hostNetwork: true
      serviceAccountName: cilium
      tolerations:
      - {key: node-role.kubernetes.io/control-plane, operator: Exists}
      - {key: node.kubernetes.io/not-ready, operator: Exists}
      containers:
      - name: cilium-operator
        image: localhost/lab/cilium:v1.18.17
        command: [cilium-operator, --config-dir=/config, --enable-gops=false, --operator-api-serve-addr=127.0.0.1:9234]
        env: [{name: CILIUM_K8S_NAMESPACE, value: kube-system}]
        ports: [{containerPort: 9234, hostPort: 9234}]
        readinessProbe: {httpGet: {host: 127.0.0.1, path: /healthz, port: 9234}, periodSeconds: 1}
        volumeMounts: [{name: config, mountPath: /config}]
      volumes: [{name: config, configMap: {name: cilium-config}}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: cilium, namespace: kube-system}
spec:
  selector: {matchLabels: {k8s-app: cilium}}
  template:
    metadata: {labels: {k8s-app: cilium}}
    spec:
      hostNetwork: true
      serviceAccountName: cilium
      tolerations: [{operator: Exists}]
      terminationGracePeriodSeconds: 1
      containers:
      - name: cilium-agent
        image: localhost/lab/cilium:v1.18.17
        command: [sh, /bin/agent]
        securityContext: {capabilities: {add: [NET_ADMIN]}}
        env: [{name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}]
        readinessProbe: {exec: {command: [test, -e, /tmp/ready]}, periodSeconds: 1}
        volumeMounts: [{name: cni, mountPath: /host/net.d}, {name: leases, mountPath: /host/leases}]
      volumes:
      - {name: cni, hostPath: {path: /etc/cni/net.d}}
      - {name: leases, hostPath: {path: /var/lib/cni/networks/cilium, type: DirectoryOrCreate}}
