kind: ChangeCidr
pods: 10.50.0.0/16
services: 10.100.0.0/20
