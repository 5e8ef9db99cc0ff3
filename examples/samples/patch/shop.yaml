# The shop's front end.
apiVersion: v1
kind: Service
metadata: {name: web}
spec:
  ports: [{port: 80}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  template:
    spec:
      containers:
        - name: web
          env:
            - name: COLOUR
              value: 'blue'  # or green

      volumes:
        - name: keys
          secret: {secretName: web, defaultMode: 0400}
