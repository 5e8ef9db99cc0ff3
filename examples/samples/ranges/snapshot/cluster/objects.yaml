# A made-up kubeadm cluster of one node, with Flannel. Only the fields that a plan reads are here.
apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: Namespace
  metadata: {name: kube-system, uid: 6f1d1c52-0000-4000-8000-000000000005}
- apiVersion: v1
  kind: Node
  metadata: {name: alder, labels: {node-role.kubernetes.io/control-plane: ""}}
  spec: {podCIDR: 10.244.0.0/24}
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
- {apiVersion: apps/v1, kind: DaemonSet, metadata: {name: kube-flannel-ds, namespace: kube-flannel}}
- {apiVersion: apps/v1, kind: DaemonSet, metadata: {name: kube-proxy, namespace: kube-system}}
- {apiVersion: networking.k8s.io/v1, kind: ServiceCIDR, metadata: {name: kubernetes}, spec: {cidrs: [10.96.0.0/16]}}
- {apiVersion: v1, kind: Service, metadata: {name: kubernetes, namespace: default}, spec: {clusterIP: 10.96.0.1}}
- apiVersion: v1
  kind: Service
  metadata: {name: kube-dns, namespace: kube-system}
  spec: {clusterIP: 10.96.0.10, selector: {k8s-app: kube-dns}}
- apiVersion: v1
  kind: ConfigMap
  metadata: {name: kube-flannel-cfg, namespace: kube-flannel}
  data: {net-conf.json: '{"Network": "10.244.0.0/16", "Backend": {"Type": "vxlan"}}'}
- apiVersion: v1
  kind: ConfigMap
  metadata: {name: kubeadm-config, namespace: kube-system}
  data: {ClusterConfiguration: "networking: {podSubnet: 10.244.0.0/16, serviceSubnet: 10.96.0.0/16}"}
- apiVersion: v1
  kind: ConfigMap
  metadata: {name: kube-proxy, namespace: kube-system}
  data: {config.conf: "clusterCIDR: 10.244.0.0/16"}
- apiVersion: v1
  kind: ConfigMap
  metadata: {name: kubelet-config, namespace: kube-system}
  data: {kubelet: "clusterDNS: [10.96.0.10]"}
