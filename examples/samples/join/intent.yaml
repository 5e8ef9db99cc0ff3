kind: JoinNode
name: dogwood
labels: {disk: ssd}
taints: ["dedicated=db:NoSchedule"]
