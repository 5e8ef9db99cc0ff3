apiVersion: v1
items:
- apiVersion: v1
  kind: Namespace
  metadata:
    name: kube-system
    uid: c3828c7c-9135-5b9b-8b67-e6524e6ca1b2
- apiVersion: v1
  kind: Namespace
  metadata:
    name: shop
    uid: 30846e87-3aec-5776-a010-b686693520f9
kind: List
