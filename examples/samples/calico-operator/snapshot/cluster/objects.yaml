# A made-up kubeadm cluster of one node, with Calico's operator. Only the fields that a plan reads are here.
apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: Namespace
  metadata: {name: kube-system, uid: 6f1d1c52-0000-4000-8000-000000000008}
- apiVersion: v1
  kind: Node
  metadata: {name: alder, labels: {node-role.kubernetes.io/control-plane: "true"}}
  status:
    addresses: [{type: InternalIP, address: 192.168.1.10}]
    conditions: [{type: Ready, status: "True"}]
    nodeInfo: {kubeletVersion: v1.34.3}
- apiVersion: v1
  kind: Pod
  metadata:
    name: coredns-0
    namespace: kube-system
    labels: {k8s-app: kube-dns}
    ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: coredns, controller: true}]
  spec: {nodeName: alder}
  status: {phase: Running, podIP: 10.244.0.2}
- {apiVersion: networking.k8s.io/v1, kind: ServiceCIDR, metadata: {name: kubernetes}, spec: {cidrs: [10.96.0.0/16]}}
- {apiVersion: v1, kind: Service, metadata: {name: kubernetes, namespace: default}, spec: {clusterIP: 10.96.0.1}}
- apiVersion: v1
  kind: Service
  metadata: {name: kube-dns, namespace: kube-system}
  spec: {clusterIP: 10.96.0.10, selector: {k8s-app: kube-dns}}
- apiVersion: v1
  kind: ConfigMap
  metadata: {name: kubeadm-config, namespace: kube-system}
  data: {ClusterConfiguration: "networking: {serviceSubnet: 10.96.0.0/16}"}
- {apiVersion: apps/v1, kind: DaemonSet, metadata: {name: calico-node, namespace: calico-system}}
- {apiVersion: operator.tigera.io/v1, kind: APIServer, metadata: {name: default}, status: {state: Ready}}
- apiVersion: operator.tigera.io/v1
  kind: Installation
  metadata: {name: default}
  spec:
    calicoNetwork:
      ipPools: [{name: default-ipv4-ippool, cidr: 10.244.0.0/16, encapsulation: VXLAN, nodeSelector: all()}]
  status: {calicoVersion: v3.32.1}
- apiVersion: crd.projectcalico.org/v1
  kind: IPPool
  metadata: {name: default-ipv4-ippool, labels: {app.kubernetes.io/managed-by: tigera-operator}}
  spec: {cidr: 10.244.0.0/16, blockSize: 26, vxlanMode: Always, natOutgoing: true, nodeSelector: all()}
