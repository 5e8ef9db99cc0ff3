apiVersion: v1
items:
- apiVersion: crd.projectcalico.org/v1
  kind: IPAMBlock
  metadata:
    name: 10-1-180-0-26
    uid: bdc28fb5-f8f9-5ca3-9e96-75d6908e2a72
  spec:
    affinity: host:alder
    cidr: 10.1.180.0/26
- apiVersion: crd.projectcalico.org/v1
  kind: BlockAffinity
  metadata:
    name: alder-10-1-180-0-26
    uid: ef8e9fe3-96c7-51cf-88d9-307214eacb44
  spec:
    cidr: 10.1.180.0/26
    node: alder
    state: confirmed
- apiVersion: crd.projectcalico.org/v1
  kind: IPAMBlock
  metadata:
    name: 10-1-57-0-26
    uid: bdc17654-58b3-5780-93d0-44765a392bf6
  spec:
    affinity: host:birch
    cidr: 10.1.57.0/26
- apiVersion: crd.projectcalico.org/v1
  kind: BlockAffinity
  metadata:
    name: birch-10-1-57-0-26
    uid: 86b3f11e-773d-5789-8b24-48989b8f9fd1
  spec:
    cidr: 10.1.57.0/26
    node: birch
    state: confirmed
kind: List
