# A made-up kubeadm cluster, cut down to the fields that a plan reads.
apiVersion: v1
kind: Namespace
metadata: {name: kube-system, uid: 3f0c1d52-7a41-4c0e-9b1d-5e2a8c6f4d10}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: kubeadm-config, namespace: kube-system}
data:
  ClusterConfiguration: |
    kubernetesVersion: v1.34.3
---
apiVersion: v1
kind: Node
metadata:
  name: alder
  labels: {kubernetes.io/hostname: alder, node-role.kubernetes.io/control-plane: ""}
spec:
  taints: [{key: node-role.kubernetes.io/control-plane, effect: NoSchedule}]
status:
  allocatable: {cpu: "4", memory: 8Gi, pods: "110"}
  nodeInfo: {kubeletVersion: v1.34.3}
---
apiVersion: v1
kind: Node
metadata:
  name: birch
  labels: {kubernetes.io/hostname: birch}
spec: {}
status:
  allocatable: {cpu: "4", memory: 8Gi, pods: "110"}
  nodeInfo: {kubeletVersion: v1.34.3}
---
apiVersion: v1
kind: Node
metadata:
  name: cedar
  labels: {kubernetes.io/hostname: cedar}
spec:
  taints: [{key: dedicated, value: db, effect: NoSchedule}]
status:
  allocatable: {cpu: "4", memory: 8Gi, pods: "110"}
  nodeInfo: {kubeletVersion: v1.34.3}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: coredns, namespace: kube-system}
spec:
  replicas: 2
  selector: {matchLabels: {k8s-app: kube-dns}}
  strategy: {rollingUpdate: {maxUnavailable: 1}}
  template:
    metadata: {labels: {k8s-app: kube-dns}}
    spec:
      containers: [{name: coredns, resources: {requests: {cpu: 100m, memory: 70Mi}}}]
      tolerations:
      - {key: CriticalAddonsOnly, operator: Exists}
      - {key: node-role.kubernetes.io/control-plane, effect: NoSchedule}
status: {readyReplicas: 2}
---
apiVersion: v1
kind: Pod
metadata:
  name: coredns-6b7f-h2x8k
  namespace: kube-system
  labels: {k8s-app: kube-dns}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: coredns-6b7f, controller: true}]
spec: {nodeName: birch}
status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: coredns-6b7f-q9m4t
  namespace: kube-system
  labels: {k8s-app: kube-dns}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: coredns-6b7f, controller: true}]
spec: {nodeName: birch}
status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
