# A pod on every node, from which the tests call DNS and the API.
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: everywhere}
spec:
  selector: {matchLabels: {app: everywhere}}
  template:
    metadata: {labels: {app: everywhere}}
    spec:
      terminationGracePeriodSeconds: 1
      tolerations: [{operator: Exists}]
      containers:
        - {name: sleep, image: "localhost/lab/busybox:1", command: [sleep, "2147483647"]}
