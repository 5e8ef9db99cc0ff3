# A made-up Kommander cluster whose Traefik Service is pending.
apiVersion: v1
kind: Namespace
metadata: {name: kube-system, uid: 6f1d1c52-0000-4000-8000-000000000004}
---
apiVersion: v1
kind: Node
metadata: {name: ip-10-0-8-21, labels: {topology.kubernetes.io/zone: eu-west-1a}}
status: {addresses: [{type: InternalIP, address: 10.0.8.21}], nodeInfo: {kubeletVersion: v1.30.5}}
---
apiVersion: v1
kind: Node
metadata: {name: ip-10-0-9-34, labels: {topology.kubernetes.io/zone: eu-west-1b}}
status: {addresses: [{type: InternalIP, address: 10.0.9.34}], nodeInfo: {kubeletVersion: v1.30.5}}
---
apiVersion: v1
kind: Service
metadata:
  name: kommander-traefik
  namespace: kommander
  labels:
    helm.sh/chart: traefik-10.30.1
    helm.toolkit.fluxcd.io/name: traefik
    helm.toolkit.fluxcd.io/namespace: kommander
  annotations: {meta.helm.sh/release-name: kommander-traefik, meta.helm.sh/release-namespace: kommander}
spec: {type: LoadBalancer, ports: [{port: 443}]}
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: traefik, namespace: kommander, labels: {kommander.d2iq.io/managed-by-kind: AppDeployment}}
spec:
  chart: {spec: {chart: traefik}}
  valuesFrom: [{kind: ConfigMap, name: traefik-defaults}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: traefik-defaults, namespace: kommander}
data: {values.yaml: "deployment: {replicas: 2}"}
---
apiVersion: apps.kommander.d2iq.io/v1alpha3
kind: AppDeployment
metadata: {name: traefik, namespace: kommander}
spec: {appRef: {kind: ClusterApp, name: traefik-10.30.1}}
