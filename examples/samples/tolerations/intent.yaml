kind: EditTolerations
workload: kube-system/deployment/coredns
add: ["dedicated=db:NoSchedule"]
