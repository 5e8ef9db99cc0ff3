{{- $service := .Values.service | default dict }}
apiVersion: v1
kind: Service
metadata:
  name: web
  annotations: {{ merge (default dict $service.annotationsTCP) (default dict $service.annotations) | toJson }}
