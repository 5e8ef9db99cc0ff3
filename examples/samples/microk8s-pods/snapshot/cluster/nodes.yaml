apiVersion: v1
items:
- apiVersion: v1
  kind: Node
  metadata:
    name: alder
    labels:
      microk8s.io/cluster: 'true'
      node.kubernetes.io/microk8s-controlplane: microk8s-controlplane
    annotations:
      projectcalico.org/IPv4VXLANTunnelAddr: 10.1.180.0
    uid: 0a00a7b4-df1b-575b-a219-8cc89a7c7e66
  status:
    addresses:
    - type: InternalIP
      address: 192.168.1.23
    conditions:
    - type: Ready
      status: 'True'
    nodeInfo:
      kubeletVersion: v1.32.3
- apiVersion: v1
  kind: Node
  metadata:
    name: birch
    labels:
      microk8s.io/cluster: 'true'
      node.kubernetes.io/microk8s-worker: microk8s-worker
    annotations:
      projectcalico.org/IPv4VXLANTunnelAddr: 10.1.57.0
    uid: 5b371e63-1604-5f5f-9f46-370955fe73a7
  status:
    addresses:
    - type: InternalIP
      address: 192.168.1.24
    conditions:
    - type: Ready
      status: 'True'
    nodeInfo:
      kubeletVersion: v1.32.3
kind: List
