apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: db-from-pods, namespace: shop}
spec:
  podSelector: {matchLabels: {app: db}}
  ingress:
    - from:
        - ipBlock:
            cidr: 10.1.0.0/16
            except: [10.1.5.0/24]
