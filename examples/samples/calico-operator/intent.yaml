kind: ChangeCidr
pods: 10.50.0.0/16
