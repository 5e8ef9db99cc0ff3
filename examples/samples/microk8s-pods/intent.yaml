kind: ChangeCidr
pods: 10.2.0.0/16
avoid: [10.8.0.0/16] # the office VPN, which pods must reach
