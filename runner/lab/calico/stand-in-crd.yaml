apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: "@PLURAL@.crd.projectcalico.org"
spec:
  group: crd.projectcalico.org
  scope: Cluster
  names: {kind: "@KIND@", plural: "@PLURAL@"}
  versions:
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
---
