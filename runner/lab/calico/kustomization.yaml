# Fits Calico's own manifest to the lab: its images, VXLAN between all nodes, and nothing that touches BPF, whose
# settings belong to the whole machine.
resources: [calico.yaml]
patches:
- patch: |
    apiVersion: v1
    kind: ConfigMap
    metadata: {name: calico-config, namespace: kube-system}
    data: {calico_backend: vxlan}
- patch: |
    apiVersion: apps/v1
    kind: DaemonSet
    metadata: {name: calico-node, namespace: kube-system}
    spec:
      template:
        spec:
          initContainers:
          - {name: upgrade-ipam, image: "localhost/lab/calico-cni:1"}
          - {name: install-cni, image: "localhost/lab/calico-cni:1"}
          - {name: ebpf-bootstrap, $patch: delete}
          - {name: mount-bpffs, $patch: delete}
          containers:
          - name: calico-node
            image: localhost/lab/calico-node:1
            env:
            - name: CALICO_IPV4POOL_CIDR
              value: "@POD_RANGE@"
            - {name: CALICO_IPV4POOL_IPIP, value: Never}
            - {name: CALICO_IPV4POOL_VXLAN, value: Always}
            - {name: FELIX_IPTABLESBACKEND, value: NFT}
            - {name: FELIX_USAGEREPORTINGENABLED, value: "false"}
            - {name: FELIX_XDPENABLED, value: "false"}
            livenessProbe: {exec: {command: [/bin/calico-node, -felix-live]}}
            readinessProbe: {exec: {command: [/bin/calico-node, -felix-ready]}}
            volumeMounts:
            - {mountPath: /sys/fs/bpf, $patch: delete}
            - {mountPath: /lib/modules, $patch: delete}
          volumes:
          - {name: bpffs, $patch: delete}
          - {name: sys-fs, $patch: delete}
          - {name: nodeproc, $patch: delete}
          - {name: lib-modules, $patch: delete}
- patch: |
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: calico-kube-controllers, namespace: kube-system}
    spec:
      template:
        spec:
          containers: [{name: calico-kube-controllers, image: "localhost/lab/calico-controllers:1"}]
