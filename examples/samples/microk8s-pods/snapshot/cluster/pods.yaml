apiVersion: v1
items:
- apiVersion: v1
  kind: Pod
  metadata:
    name: calico-node-4xq7z
    namespace: kube-system
    labels:
      k8s-app: calico-node
    ownerReferences:
    - apiVersion: apps/v1
      kind: DaemonSet
      name: calico-node
      controller: true
    uid: 19c45ec7-a092-53aa-b893-b9bd165da62e
  spec:
    nodeName: alder
    hostNetwork: true
  status:
    phase: Running
    podIP: 192.168.1.23
- apiVersion: v1
  kind: Pod
  metadata:
    name: calico-node-tb2mw
    namespace: kube-system
    labels:
      k8s-app: calico-node
    ownerReferences:
    - apiVersion: apps/v1
      kind: DaemonSet
      name: calico-node
      controller: true
    uid: 322184f7-2df3-589b-9065-1149f7122f41
  spec:
    nodeName: birch
    hostNetwork: true
  status:
    phase: Running
    podIP: 192.168.1.24
- apiVersion: v1
  kind: Pod
  metadata:
    name: coredns-79b94494c7-h8l5d
    namespace: kube-system
    labels:
      k8s-app: kube-dns
      pod-template-hash: 79b94494c7
    ownerReferences:
    - apiVersion: apps/v1
      kind: ReplicaSet
      name: coredns-79b94494c7
      controller: true
    uid: c8142af8-82dc-5cc8-bef6-b60a2921a66c
  spec:
    nodeName: alder
  status:
    phase: Running
    podIP: 10.1.180.2
- apiVersion: v1
  kind: Pod
  metadata:
    name: db-0
    namespace: shop
    labels:
      app: db
    ownerReferences:
    - apiVersion: apps/v1
      kind: StatefulSet
      name: db
      controller: true
    uid: ccaff11e-e786-5231-b818-9064051990ad
  spec:
    nodeName: birch
  status:
    phase: Running
    podIP: 10.1.57.3
- apiVersion: v1
  kind: Pod
  metadata:
    name: web-6c8f7b5d9-2kr4n
    namespace: shop
    labels:
      app: web
      pod-template-hash: 6c8f7b5d9
    ownerReferences:
    - apiVersion: apps/v1
      kind: ReplicaSet
      name: web-6c8f7b5d9
      controller: true
    uid: 88404b49-e2a5-5820-99e7-4c6f98dc29b2
  spec:
    nodeName: alder
  status:
    phase: Running
    podIP: 10.1.180.5
- apiVersion: v1
  kind: Pod
  metadata:
    name: web-6c8f7b5d9-w9c6j
    namespace: shop
    labels:
      app: web
      pod-template-hash: 6c8f7b5d9
    ownerReferences:
    - apiVersion: apps/v1
      kind: ReplicaSet
      name: web-6c8f7b5d9
      controller: true
    uid: ff77a403-4630-58a0-99f2-0db1d6414b3b
  spec:
    nodeName: birch
  status:
    phase: Running
    podIP: 10.1.57.4
kind: List
