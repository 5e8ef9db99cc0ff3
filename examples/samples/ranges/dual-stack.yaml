kind: ChangeCidr
pods: fd00:50::/56
services: fd00:51::/112
