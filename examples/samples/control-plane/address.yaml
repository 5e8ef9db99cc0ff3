kind: ChangeNodeAddress
node: birch
address: 192.0.2.51
