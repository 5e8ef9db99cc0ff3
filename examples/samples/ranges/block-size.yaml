kind: ChangeCidr
nodeBlockSize: 23
