apiVersion: v1
items:
- apiVersion: policy/v1
  kind: PodDisruptionBudget
  metadata:
    name: web
    namespace: shop
    uid: b4daab2b-3203-5351-a4f1-6e9c7b1f590b
  spec:
    minAvailable: 1
    selector:
      matchLabels:
        app: web
  status:
    disruptionsAllowed: 1
kind: List
