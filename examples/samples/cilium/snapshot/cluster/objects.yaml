# A made-up kubeadm cluster of one node, with Cilium from Helm. Only the fields that a plan reads are here.
apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: Namespace
  metadata: {name: kube-system, uid: 6f1d1c52-0000-4000-8000-000000000007}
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
  status: {phase: Running, podIP: 10.0.0.2}
- {apiVersion: networking.k8s.io/v1, kind: ServiceCIDR, metadata: {name: kubernetes}, spec: {cidrs: [172.20.0.0/16]}}
- {apiVersion: v1, kind: Service, metadata: {name: kubernetes, namespace: default}, spec: {clusterIP: 172.20.0.1}}
- apiVersion: v1
  kind: Service
  metadata: {name: kube-dns, namespace: kube-system}
  spec: {clusterIP: 172.20.0.10, selector: {k8s-app: kube-dns}}
- apiVersion: v1
  kind: ConfigMap
  metadata: {name: kubeadm-config, namespace: kube-system}
  data: {ClusterConfiguration: "networking: {serviceSubnet: 172.20.0.0/16}"}
- apiVersion: apps/v1
  kind: DaemonSet
  metadata: {name: cilium, namespace: kube-system}
  spec: {template: {spec: {containers: [{name: cilium-agent, image: "cilium/cilium:v1.18.2"}]}}}
- {apiVersion: apps/v1, kind: Deployment, metadata: {name: cilium-operator, namespace: kube-system}}
- apiVersion: v1
  kind: ConfigMap
  metadata:
    name: cilium-config
    namespace: kube-system
    labels: {app.kubernetes.io/managed-by: Helm}
    annotations: {meta.helm.sh/release-name: cilium, meta.helm.sh/release-namespace: kube-system}
  data: {ipam: cluster-pool, cluster-pool-ipv4-cidr: 10.0.0.0/8, routing-mode: tunnel}
- {apiVersion: cilium.io/v2, kind: CiliumNode, metadata: {name: alder}, spec: {ipam: {podCIDRs: [10.0.0.0/24]}}}
