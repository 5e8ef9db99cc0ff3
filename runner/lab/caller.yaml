# Calls the Service web by name five times a second, each with one try, and notes the outcome on its host.
apiVersion: apps/v1
kind: Deployment
metadata: {name: caller, namespace: default}
spec:
  selector: {matchLabels: {app: caller}}
  template:
    metadata: {labels: {app: caller}}
    spec:
      containers:
      - name: caller
        image: localhost/lab/busybox:1
        command:
        - sh
        - -c
        - |
          trap 'wait; exit' TERM
          while :; do
            (at=$(date +%s); timeout 3 wget -qO /dev/null http://web && echo "$at served" || echo "$at failed") >>/host/calls 2>/dev/null &
            sleep 0.2
          done
        volumeMounts: [{name: host, mountPath: /host}]
      volumes: [{name: host, hostPath: {path: /var/caller, type: DirectoryOrCreate}}]
