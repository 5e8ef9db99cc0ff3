apiVersion: v1
kind: Pod
spec:
  containers:
  - name: kube-controller-manager
    command: [kube-controller-manager]
