# Only the namespace's own pods may call web, and nobody may call vault. A prowler tries all the same, twice a second,
# and notes the outcome on its host.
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
            sleep 0.5
          done
        volumeMounts: [{name: host, mountPath: /host}]
      volumes: [{name: host, hostPath: {path: /var/caller, type: DirectoryOrCreate}}]
