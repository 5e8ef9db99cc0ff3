apiVersion: v1
kind: Pod
metadata:
  name: kube-controller-manager
  namespace: kube-system
spec:
  containers:
  - name: kube-controller-manager
    image: kube-controller-manager:v1.34.3
    command:
    - kube-controller-manager
    - --allocate-node-cidrs=true
    - --cluster-cidr=10.244.0.0/16
    readinessProbe:
      httpGet: {scheme: HTTPS, host: 127.0.0.1, port: 10257, path: /healthz}
