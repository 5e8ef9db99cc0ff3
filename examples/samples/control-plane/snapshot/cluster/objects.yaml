# A made-up kubeadm cluster with three control planes, cut down to the fields that a plan reads.
apiVersion: v1
kind: Namespace
metadata: {name: kube-system, uid: 3f0c7a52-91d4-4b6e-8a27-5e1d9c40b7f3}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: kubeadm-config, namespace: kube-system}
data:
  ClusterConfiguration: |
    apiVersion: kubeadm.k8s.io/v1beta4
    kubernetesVersion: v1.34.3
    controlPlaneEndpoint: 192.0.2.100:6443
    apiServer:
      certSANs:
      - old.example.com
    networking:
      podSubnet: 10.244.0.0/16
---
apiVersion: v1
kind: ConfigMap
metadata: {name: cluster-info, namespace: kube-public}
data:
  kubeconfig: |
    clusters:
    - name: ""
      cluster:
        server: https://192.0.2.100:6443
        certificate-authority-data: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0tCk1JSUJnRENDQVNXZ0F3SUJBZ0lVWW5FZExZVzFDUEZWVEhWS2phdkRVMjZJanBFd0NnWUlLb1pJemowRUF3SXcKRlRFVE1CRUdBMVVFQXd3S2EzVmlaWEp1WlhSbGN6QWVGdzB5TmpFeU16RXhORFUxTlRsYUZ3MHpOakV5TWpneApORFUxTlRsYU1CVXhFekFSQmdOVkJBTU1DbXQxWW1WeWJtVjBaWE13V1RBVEJnY3Foa2pPUFFJQkJnZ3Foa2pPClBRTUJCd05DQUFST3JoUzA1QVpHRDRyb0wzbE5adXg2S2xybmRyeWVXNUJXemljVjBtYWI5RytqZElYWW1aU2QKTkp5TUdmUXhNTnpYVlZrMHQwNUZJYUVsRVk3NGYyS3hvMU13VVRBZEJnTlZIUTRFRmdRVWxqck9PTkZCSW1DLwo4SjI0YmRHYWN0bWhJOE13SHdZRFZSMGpCQmd3Rm9BVWxqck9PTkZCSW1DLzhKMjRiZEdhY3RtaEk4TXdEd1lEClZSMFRBUUgvQkFVd0F3RUIvekFLQmdncWhrak9QUVFEQWdOSkFEQkdBaUVBa0tOWFRVOUQ2c1cybm5OWElhK3IKeVNaVStSUThJclcxbUlUaEN3T0NFR2dDSVFDSFQyc2lRRFl4RURtK0pxQi9nd1dQRUdMWW1uVks1bkhSQ2lUQQpvejNrY1E9PQotLS0tLUVORCBDRVJUSUZJQ0FURS0tLS0tCg==
---
apiVersion: v1
kind: ConfigMap
metadata: {name: kube-proxy, namespace: kube-system}
data:
  kubeconfig.conf: |
    clusters:
    - name: default
      cluster:
        server: https://192.0.2.100:6443
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: kube-proxy, namespace: kube-system}
---
apiVersion: v1
kind: Pod
metadata:
  name: kube-proxy-birch
  namespace: kube-system
  ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: kube-proxy, controller: true}]
spec: {nodeName: birch, hostNetwork: true}
---
apiVersion: v1
kind: Pod
metadata:
  name: kube-proxy-dogwood
  namespace: kube-system
  ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: kube-proxy, controller: true}]
spec: {nodeName: dogwood, hostNetwork: true}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: kube-flannel-ds, namespace: kube-flannel}
---
apiVersion: v1
kind: Pod
metadata:
  name: kube-flannel-ds-birch
  namespace: kube-flannel
  ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: kube-flannel-ds, controller: true}]
spec: {nodeName: birch, hostNetwork: true}
---
apiVersion: v1
kind: Pod
metadata:
  name: kube-flannel-ds-dogwood
  namespace: kube-flannel
  ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: kube-flannel-ds, controller: true}]
spec: {nodeName: dogwood, hostNetwork: true}
---
apiVersion: v1
kind: Pod
metadata:
  name: kube-apiserver-alder
  namespace: kube-system
  annotations: {kubernetes.io/config.mirror: "1"}
spec:
  nodeName: alder
  containers:
  - name: kube-apiserver
    command:
    - --etcd-servers=https://127.0.0.1:2379
    - --etcd-cafile=/etc/kubernetes/pki/etcd/ca.crt
    - --etcd-certfile=/etc/kubernetes/pki/apiserver-etcd-client.crt
    - --etcd-keyfile=/etc/kubernetes/pki/apiserver-etcd-client.key
---
apiVersion: v1
kind: Pod
metadata:
  name: etcd-alder
  namespace: kube-system
  annotations: {kubernetes.io/config.mirror: "1"}
spec:
  nodeName: alder
  containers:
  - name: etcd
    command:
    - --data-dir=/var/lib/etcd
---
apiVersion: v1
kind: Node
metadata:
  name: alder
  labels: {kubernetes.io/hostname: alder, node-role.kubernetes.io/control-plane: ""}
  annotations: {flannel.alpha.coreos.com/public-ip: 192.0.2.10}
spec:
  podCIDR: 10.244.0.0/24
  taints: [{key: node-role.kubernetes.io/control-plane, effect: NoSchedule}]
status:
  addresses: [{type: InternalIP, address: 192.0.2.10}]
  conditions: [{type: Ready, status: "True"}]
  nodeInfo: {kubeletVersion: v1.34.3}
---
apiVersion: v1
kind: Node
metadata:
  name: birch
  labels: {kubernetes.io/hostname: birch, node-role.kubernetes.io/control-plane: ""}
  annotations: {flannel.alpha.coreos.com/public-ip: 192.0.2.11}
spec:
  podCIDR: 10.244.1.0/24
  taints: [{key: node-role.kubernetes.io/control-plane, effect: NoSchedule}]
status:
  addresses: [{type: InternalIP, address: 192.0.2.11}]
  conditions: [{type: Ready, status: "True"}]
  nodeInfo: {kubeletVersion: v1.34.3}
---
apiVersion: v1
kind: Node
metadata:
  name: cedar
  labels: {kubernetes.io/hostname: cedar, node-role.kubernetes.io/control-plane: ""}
  annotations: {flannel.alpha.coreos.com/public-ip: 192.0.2.12}
spec:
  podCIDR: 10.244.2.0/24
  taints: [{key: node-role.kubernetes.io/control-plane, effect: NoSchedule}]
status:
  addresses: [{type: InternalIP, address: 192.0.2.12}]
  conditions: [{type: Ready, status: "True"}]
  nodeInfo: {kubeletVersion: v1.34.3}
---
apiVersion: v1
kind: Node
metadata:
  name: dogwood
  labels: {kubernetes.io/hostname: dogwood}
  annotations: {flannel.alpha.coreos.com/public-ip: 192.0.2.13}
spec:
  podCIDR: 10.244.3.0/24
status:
  addresses: [{type: InternalIP, address: 192.0.2.13}]
  conditions: [{type: Ready, status: "True"}]
  nodeInfo: {kubeletVersion: v1.34.3}
