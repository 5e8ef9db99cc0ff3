kind: RenewCertificates
