#!/bin/sh
# Stands in for Cilium's agent, after Cilium 1.18's source. Pods are on a bridge, and there is no BPF and no policy.
#
# - It reads the ConfigMap only when it starts (pkg/option).
# - It creates its CiliumNode, with the Node as the owner, whenever there is none. In the mode kubernetes it copies the
#   Node's podCIDR into it (pkg/nodediscovery).
# - It waits for a block when it starts, and keeps that block for as long as it runs (daemon/cmd/ipam.go).
# - If its router address is outside the block, it takes another. The pods of the old block are then cut off.
# - It routes each other CiliumNode's block to that node (pkg/datapath/linux/node.go).
# - It masquerades what leaves its block for an address outside the native routing range (pkg/datapath/iptables).
set -eu
# busybox's shell would run its own ip.
ip() { /usr/local/bin/ip "$@"; }
trap exit TERM

setting() { kubectl -n kube-system get configmap cilium-config -o "jsonpath={.data.$1}"; }
node_field() { kubectl get node "$NODE" -o "jsonpath={$1}"; }

create_cilium_node() {
    uid=$(node_field .metadata.uid) && address=$(node_field '.status.addresses[0].address') || return
    kubectl create -f - <<EOT
apiVersion: cilium.io/v2
kind: CiliumNode
metadata: {name: $NODE, ownerReferences: [{apiVersion: v1, kind: Node, name: $NODE, uid: $uid}]}
spec: {addresses: [{type: InternalIP, ip: $address}], ipam: {podCIDRs: [$node_block]}}
EOT
}

# Each CiliumNode's name, address and block.
read_nodes() {
    kubectl get ciliumnodes -o 'jsonpath={range .items[*]}{.metadata.name} {.spec.addresses[0].ip} {.spec.ipam.podCIDRs[0]}{"\n"}{end}'
}

await_block() {
    while :; do
        nodes=$(read_nodes) || nodes=
        block=$(echo "$nodes" | awk -v node="$NODE" '$1 == node { print $3 }')
        [ -z "$block" ] || break
        echo "$nodes" | grep -q "^$NODE " || create_cilium_node || true
        sleep 1
    done
    [ -n "$node_block" ] || return 0
    block=$node_block
    kubectl patch ciliumnode "$NODE" --type merge -p "{\"spec\": {\"ipam\": {\"podCIDRs\": [\"$block\"]}}}"
}

set_up_host() {
    router=${block%.*}.1/${block#*/}
    if ! ip address show cilium_host 2>/dev/null | grep -qF "inet $router "; then
        ip link delete cilium_host 2>/dev/null || true
        rm -f /host/leases/*
        ip link add cilium_host up type bridge
        ip address add "$router" dev cilium_host
    fi
    iptables-restore --noflush <<EOT
*nat
:CILIUM_POST_nat - [0:0]
-A CILIUM_POST_nat -s $block ! -d $native_range ! -o cilium_+ -j MASQUERADE
COMMIT
*filter
:CILIUM_FORWARD - [0:0]
-A CILIUM_FORWARD -i cilium_host -j ACCEPT
-A CILIUM_FORWARD -o cilium_host -j ACCEPT
COMMIT
EOT
    iptables -t nat -C POSTROUTING -j CILIUM_POST_nat 2>/dev/null || iptables -t nat -I POSTROUTING -j CILIUM_POST_nat
    iptables -C FORWARD -j CILIUM_FORWARD 2>/dev/null || iptables -I FORWARD -j CILIUM_FORWARD
    cat >/host/net.d/.draft <<EOT
{"cniVersion": "1.0.0", "name": "cilium", "plugins": [{"type": "bridge", "bridge": "cilium_host", "isDefaultGateway": true,
  "hairpinMode": true, "ipam": {"type": "host-local", "subnet": "$block"}}]}
EOT
    mv /host/net.d/.draft /host/net.d/05-cilium.conflist
}

follow_the_cluster() {
    nodes=$(read_nodes) || return 0
    echo "$nodes" | grep -q "^$NODE " || create_cilium_node || true
    echo "$nodes" | awk -v node="$NODE" '$1 != node && $3 { print $3 " via " $2 }' >/tmp/routes
    # shellcheck disable=SC2086 # one word for each part of a route
    while read -r wanted; do ip route replace $wanted proto 99; done </tmp/routes
    ip route show proto 99 | while read -r routed _; do
        grep -qF "$routed " /tmp/routes || ip route delete "$routed" proto 99
    done
    touch /tmp/ready
}

until ipam=$(setting ipam) && native_range=$(setting ipv4-native-routing-cidr); do sleep 1; done
node_block=
while [ "$ipam" = kubernetes ] && [ -z "$node_block" ]; do
    node_block=$(node_field .spec.podCIDR) || sleep 1
done
await_block
set_up_host
while :; do
    kubectl get ciliumnodes --watch -o name || true
    sleep 1
done | while read -r _; do
    # One look serves all the changes that have come by now.
    # shellcheck disable=SC3045 # busybox has the option
    while read -r -t 0.1 _; do :; done
    follow_the_cluster || true
done &
wait
