apiVersion: v1
items:
- apiVersion: crd.projectcalico.org/v1
  kind: IPPool
  metadata:
    name: default-ipv4-ippool
    uid: 3f670823-6dd9-5442-93c3-565c8cb4ad58
  spec:
    blockSize: 26
    cidr: 10.1.0.0/16
    ipipMode: Never
    natOutgoing: true
    nodeSelector: all()
    vxlanMode: Always
kind: List
