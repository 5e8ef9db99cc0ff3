kind: EditCertificateNames
add: [api.example.com]
remove: [old.example.com]
