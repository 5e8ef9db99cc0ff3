kind: RenameNode
node: birch
newName: db-1
