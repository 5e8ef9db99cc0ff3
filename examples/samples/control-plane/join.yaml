kind: JoinNode
name: elm
role: control-plane
