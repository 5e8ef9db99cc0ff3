# One line for each of the administrator's requests, which lets a benchmark count them.
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [ResponseStarted, ResponseComplete]
rules:
- {level: Metadata, users: [kubernetes-admin, admin]}
