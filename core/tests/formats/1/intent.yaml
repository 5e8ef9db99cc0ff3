kind: ChangeCidr
pods: 10.2.0.0/16
avoid: [10.8.0.0/16]
previous: [10.7.0.0/16]
accept: [unmanaged-pods]
