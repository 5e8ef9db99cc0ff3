# A made-up kubeadm cluster, cut down to the fields that a plan reads.
apiVersion: v1
kind: Namespace
metadata: {name: kube-system, uid: 8b6d0e34-52c7-4f19-a3e8-1c9f7d2b6a05}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: kubeadm-config, namespace: kube-system}
data: {ClusterConfiguration: "kubernetesVersion: v1.34.3"}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: cluster-info, namespace: kube-public}
data:
  kubeconfig: |
    clusters:
    - name: ""
      cluster:
        server: https://192.0.2.10:6443
        certificate-authority-data: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0tCk1JSUJpekNDQVRPZ0F3SUJBZ0lVUGpaU25wUlFmL05rWnFub09oRjhVOEtlSEljd0NnWUlLb1pJemowRUF3SXcKSERFYU1CZ0dBMVVFQXd3UmEzVmlaWEpsWm1sMExYUmxjM1F0WldNd0hoY05Nall4TWpJMU1UZzFNelV3V2hjTgpNell4TWpJeU1UZzFNelV3V2pBY01Sb3dHQVlEVlFRRERCRnJkV0psY21WbWFYUXRkR1Z6ZEMxbFl6QlpNQk1HCkJ5cUdTTTQ5QWdFR0NDcUdTTTQ5QXdFSEEwSUFCSHJiejFOSWxiTkV2YnNLa2ZoVlZFRHBKVERPejZuamUwVlYKQi96L243K2ZNMFdVZmFzOG0vT0VnMCtGa2NiZnZxRzVIZXd6aGpJaTJyV3pMY0s5VmcyalV6QlJNQjBHQTFVZApEZ1FXQkJRMXVBR3g5by83NVNvUWw0U0dWdEwwUStwb29EQWZCZ05WSFNNRUdEQVdnQlExdUFHeDlvLzc1U29RCmw0U0dWdEwwUStwb29EQVBCZ05WSFJNQkFmOEVCVEFEQVFIL01Bb0dDQ3FHU000OUJBTUNBMFlBTUVNQ0lCL2kKZ1h4eTFVU29FRDZPbGJzdHMwOW1nN0xXWnZ1ZkRkd0xIellVUStqR0FoOStXcllrS0xweUhLdU1rMUllWE83UgpNMmV1cU1iNFBCVGpYR045Z3k5RwotLS0tLUVORCBDRVJUSUZJQ0FURS0tLS0tCg==
---
apiVersion: v1
kind: Node
metadata:
  name: alder
  labels: {kubernetes.io/hostname: alder, node-role.kubernetes.io/control-plane: ""}
spec: {podCIDR: 10.244.0.0/24}
status:
  addresses: [{type: InternalIP, address: 192.0.2.10}]
  conditions: [{type: Ready, status: "True"}]
  nodeInfo: {kubeletVersion: v1.34.3}
---
apiVersion: v1
kind: Node
metadata:
  name: birch
  labels: {kubernetes.io/hostname: birch, disk: ssd}
spec: {podCIDR: 10.244.1.0/24}
status:
  addresses: [{type: InternalIP, address: 192.0.2.11}]
  conditions: [{type: Ready, status: "True"}]
  nodeInfo: {kubeletVersion: v1.34.3}
---
apiVersion: v1
kind: Pod
metadata: {name: debug, namespace: default}
spec: {nodeName: birch}
