kind: RenameNode
node: birch
newName: cp-2
