# A made-up k3s cluster of one server. Only the fields that a plan reads are here.
apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: Namespace
  metadata: {name: kube-system, uid: 6f1d1c52-0000-4000-8000-000000000006}
- apiVersion: v1
  kind: Node
  metadata: {name: alder, labels: {node-role.kubernetes.io/control-plane: "true"}}
  spec: {podCIDR: 10.42.0.0/24}
  status:
    addresses: [{type: InternalIP, address: 192.168.1.10}]
    conditions: [{type: Ready, status: "True"}]
    nodeInfo: {kubeletVersion: v1.34.3+k3s1}
- apiVersion: v1
  kind: Pod
  metadata:
    name: coredns-0
    namespace: kube-system
    labels: {k8s-app: kube-dns}
    ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: coredns, controller: true}]
  spec: {nodeName: alder}
  status: {phase: Running, podIP: 10.42.0.2}
- {apiVersion: networking.k8s.io/v1, kind: ServiceCIDR, metadata: {name: kubernetes}, spec: {cidrs: [10.43.0.0/16]}}
- {apiVersion: v1, kind: Service, metadata: {name: kubernetes, namespace: default}, spec: {clusterIP: 10.43.0.1}}
- apiVersion: v1
  kind: Service
  metadata: {name: kube-dns, namespace: kube-system}
  spec: {clusterIP: 10.43.0.10, selector: {k8s-app: kube-dns}}
