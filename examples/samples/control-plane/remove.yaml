kind: RemoveNode
node: birch
accept: two-members
