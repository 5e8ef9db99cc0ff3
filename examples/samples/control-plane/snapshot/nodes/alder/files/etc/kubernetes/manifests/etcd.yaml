apiVersion: v1
kind: Pod
metadata:
  name: etcd
  namespace: kube-system
  annotations:
    kubeadm.kubernetes.io/etcd.advertise-client-urls: https://192.0.2.10:2379
spec:
  containers:
  - name: etcd
    image: etcd:3.6.5-0
    command:
    - etcd
    - --name=alder
    - --data-dir=/var/lib/etcd
    - --advertise-client-urls=https://192.0.2.10:2379
    - --initial-advertise-peer-urls=https://192.0.2.10:2380
    - --initial-cluster=alder=https://192.0.2.10:2380
    - --listen-client-urls=https://127.0.0.1:2379,https://192.0.2.10:2379
    - --listen-peer-urls=https://192.0.2.10:2380
    - --cert-file=/etc/kubernetes/pki/etcd/server.crt
    - --peer-cert-file=/etc/kubernetes/pki/etcd/peer.crt
    readinessProbe:
      httpGet: {host: 127.0.0.1, port: 2381, path: /readyz}
