#!/bin/sh
# Collects the snapshot of a MicroK8s cluster that a pod range move needs. It only reads.
#
#   collect-microk8s.sh DIR
#
# KUBECTL  the kubectl to use                (default: kubectl)
# ON_NODE  runs a command as root on a node  (default: ssh {} sudo), where {} is the Node's name
set -euf
[ $# -eq 1 ] || { sed -n '2,7s/^# \{0,1\}//p' "$0" >&2; exit 2; }
: "${KUBECTL:=kubectl}" "${ON_NODE:=ssh {\} sudo}"

# Node files and ConfigMaps can hold passwords.
umask 077
mkdir "$1"
folder=$1
mkdir "$folder/cluster"

# save_output FILE COMMAND...
# If the command fails, the file is removed. The planner treats a missing file as "not collected",
# whereas an empty one would say that there is nothing to find.
save_output() {
    file=$folder/$1
    shift
    "$@" >"$file" || { rm "$file"; echo "could not collect $file" >&2; }
}

on_node() {
    $(printf %s "$ON_NODE" | sed "s/{}/$node/g") "$@" </dev/null
}

nodes=$($KUBECTL get nodes -o 'jsonpath={.items[*].metadata.name}')
served=$($KUBECTL api-resources -o name || true)
calico=crd.projectcalico.org
for resource in nodes namespaces pods configmaps services daemonsets.apps deployments.apps statefulsets.apps \
    replicasets.apps cronjobs.batch poddisruptionbudgets.policy networkpolicies.networking.k8s.io \
    ingresses.networking.k8s.io servicecidrs.networking.k8s.io ippools.$calico ipamblocks.$calico \
    blockaffinities.$calico ipamhandles.$calico networkpolicies.$calico globalnetworkpolicies.$calico \
    networksets.$calico globalnetworksets.$calico ipreservations.$calico bgppeers.$calico \
    bgpconfigurations.$calico bgpfilters.$calico stagednetworkpolicies.$calico \
    stagedglobalnetworkpolicies.$calico stagedkubernetesnetworkpolicies.$calico; do
    if printf '%s\n' "$served" | grep -qxF "$resource"; then
        # shellcheck disable=SC2086 # KUBECTL may be several words, as in "microk8s kubectl".
        save_output "cluster/$resource.json" $KUBECTL get "$resource" -A -o json
    elif [ -n "$served" ] && [ "${resource#*.}" = $calico ]; then
        # An older Calico lacks some kinds, and so has no such objects.
        echo '{"apiVersion": "v1", "kind": "List", "items": []}' >"$folder/cluster/$resource.json"
    fi
done

paths='etc/environment etc/microk8s.yaml etc/iptables/rules.v4 etc/ufw/user.rules'
for name in args/kube-proxy args/kubelet args/kube-apiserver args/kube-controller-manager args/cni-env \
    args/containerd-env args/flannel-network-mgr-config args/cni-network/cni.yaml var/lock/clustered.lock \
    var/lock/no-cert-reissue; do
    paths="$paths var/snap/microk8s/current/$name"
done
for node in $nodes; do
    mkdir -p "$folder/nodes/$node/files"
    # shellcheck disable=SC2086 # One word for each path.
    on_node tar -ch --ignore-failed-read --warning=no-failed-read -C / $paths |
        tar -xf - -C "$folder/nodes/$node/files" || echo "could not collect the files of $node" >&2
    save_output "nodes/$node/iptables-legacy-save" on_node iptables-legacy-save
    save_output "nodes/$node/iptables-nft-save" on_node iptables-nft-save
    save_output "nodes/$node/ip-route.json" on_node ip -j route
    save_output "nodes/$node/ip-addr.json" on_node ip -j addr
done
