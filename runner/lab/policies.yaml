# Only the namespace's own pods may call web, and nobody may call vault. A prowler tries all the same, twice a second,
# and notes the outcome on its host. It also asks the Service mirror, which has no policy, from which address it calls.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: web, namespace: default}
spec:
  podSelector: {matchLabels: {app: web}}
  ingress: [{from: [{podSelector: {}}]}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: vault, namespace: default}
spec:
  podSelector: {matchLabels: {app: vault}}
  policyTypes: [Ingress]
---
apiVersion: v1
kind: Service
metadata: {name: vault, namespace: default}
spec:
  selector: {app: vault}
  ports: [{port: 80, targetPort: 8080}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: vault, namespace: default}
spec:
  selector: {matchLabels: {app: vault}}
  template:
    metadata: {labels: {app: vault}}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
      - name: vault
        image: localhost/lab/busybox:1
        command: [sh, -c, 'hostname >/tmp/index.html; exec httpd -f -p 8080 -h /tmp']
        readinessProbe: {httpGet: {port: 8080}, periodSeconds: 2}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: prowler, namespace: default}
spec:
  selector: {matchLabels: {app: prowler}}
  template:
    metadata: {labels: {app: prowler}}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
      - name: prowler
        image: localhost/lab/busybox:1
        command:
        - sh
        - -c
        - |
          while :; do
            (timeout 2 wget -qO /dev/null http://vault && echo reached || echo refused) >>/host/prowls 2>/dev/null &
            (seen=$(timeout 2 wget -qO- http://mirror/cgi-bin/source) &&
              case $seen in "$ADDRESS") echo kept ;; *) echo masqueraded ;; esac) >>/host/prowls 2>/dev/null &
            sleep 0.5
          done
        env: [{name: ADDRESS, valueFrom: {fieldRef: {fieldPath: status.podIP}}}]
        volumeMounts: [{name: host, mountPath: /host}]
      volumes: [{name: host, hostPath: {path: /var/caller, type: DirectoryOrCreate}}]
---
apiVersion: v1
kind: Service
metadata: {name: mirror, namespace: default}
spec:
  selector: {app: mirror}
  ports: [{port: 80, targetPort: 8080}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: mirror, namespace: default}
spec:
  selector: {matchLabels: {app: mirror}}
  template:
    metadata: {labels: {app: mirror}}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
      - name: mirror
        image: localhost/lab/busybox:1
        command:
        - sh
        - -c
        - |
          mkdir /tmp/cgi-bin
          printf '%s\n' '#!/bin/sh' 'printf "Content-Type: text/plain\r\n\r\n%s" "$REMOTE_ADDR"' >/tmp/cgi-bin/source
          chmod +x /tmp/cgi-bin/source
          exec httpd -f -p 0.0.0.0:8080 -h /tmp
