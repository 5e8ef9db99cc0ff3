apiVersion: v1
items:
- apiVersion: networking.k8s.io/v1
  kind: NetworkPolicy
  metadata:
    name: db-from-pods
    namespace: shop
    uid: e1959c82-0ed5-577b-b989-ab7a0d27ab64
  spec:
    podSelector:
      matchLabels:
        app: db
    ingress:
    - from:
      - ipBlock:
          cidr: 10.1.0.0/16
kind: List
