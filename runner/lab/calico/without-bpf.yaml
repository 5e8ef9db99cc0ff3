# Takes whatever touches BPF out of calico-node's pods, since its settings belong to the whole machine. The operator has
# no setting for that, and would revert an edit of its DaemonSet.
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata: {name: calico-without-bpf}
spec:
  failurePolicy: Fail
  reinvocationPolicy: Never
  matchConstraints:
    objectSelector: {matchLabels: {k8s-app: calico-node}}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
  mutations:
  - patchType: JSONPatch
    jsonPatch:
      expression: |
        [
          JSONPatch{op: "remove", path: "/spec/initContainers/" +
            string(object.spec.initContainers.map(container, container.name).indexOf("ebpf-bootstrap"))},
          JSONPatch{op: "remove", path: "/spec/containers/0/volumeMounts/" +
            string(object.spec.containers[0].volumeMounts.map(mount, mount.name).indexOf("bpffs"))},
          JSONPatch{op: "add", path: "/spec/containers/0/env/-", value: {"name": "FELIX_XDPENABLED", "value": "false"}},
          JSONPatch{op: "add", path: "/spec/containers/0/env/-", value: {"name": "FELIX_IPTABLESBACKEND", "value": "NFT"}},
          JSONPatch{op: "add", path: "/spec/containers/0/env/-", value: {"name": "FELIX_USAGEREPORTINGENABLED", "value": "false"}}
        ]
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata: {name: calico-without-bpf}
spec: {policyName: calico-without-bpf}
