#!/bin/sh
# Stands in for calico-node, after Calico 3.29's source. The lab's pools are /16s, and a node's block in each has the
# last number of the node's address. There is no encapsulation and no policy.
#
# - At its start, it makes a pool only if there is none (node/pkg/lifecycle/startup).
# - As soon as its tunnel address is in no enabled pool, it takes another (node/pkg/allocateip). Felix then restarts
#   (felix/daemon), which shows here as two seconds without readiness.
# - It routes to a peer's blocks only while that peer has a Node with a tunnel address (felix/calc/vxlan_resolver.go).
# - It keeps routes and NAT for the pools that exist, so a pod whose pool is deleted is cut off.
# - When its Node is deleted and it has no pod, its tunnel address is freed (kube-controllers, node/ipam.go). Here that
#   takes the annotation from the Node that is made next, and only a start takes another address.
set -eu
trap exit TERM
POOLS=ippools.crd.projectcalico.org TUNNEL=projectcalico.org/IPv4VXLANTunnelAddr
TUNNEL_FIELD='{.metadata.annotations.projectcalico\.org/IPv4VXLANTunnelAddr}'

# Each pool's range, followed by "true" if it is disabled.
read_pools() { kubectl get $POOLS -o 'jsonpath={range .items[*]}{.spec.cidr} {.spec.disabled}{"\n"}{end}'; }

# Each Node's address, UID and tunnel address.
read_nodes() {
    kubectl get nodes -o "jsonpath={range .items[*]}{.status.addresses[0].address} {.metadata.uid} $TUNNEL_FIELD"'{"\n"}{end}'
}

make_default_pool() {
    kubectl create -f - <<EOT
apiVersion: crd.projectcalico.org/v1
kind: IPPool
metadata: {name: default-ipv4-ippool}
spec: {cidr: $CALICO_IPV4POOL_CIDR, blockSize: 26, natOutgoing: true, nodeSelector: all(), ipipMode: Never, vxlanMode: Always}
EOT
}

# move_tunnel POOLS TUNNEL_ADDRESS: succeeds if it moved.
move_tunnel() {
    enabled=$(echo "$1" | grep -v ' true$' | cut -d. -f1,2)
    [ -n "$enabled" ] && ! echo "$enabled" | grep -qxF "${2%.*.*}" &&
        kubectl annotate --overwrite node "$NODE" "$TUNNEL=$(echo "$enabled" | head -n 1).${ADDRESS##*.}.1"
}

# route POOLS NODES
route() {
    ranges=$(echo "$1" | cut -d' ' -f1)
    echo "$2" | while read -r peer _ tunnel; do
        if [ "$peer" = "$ADDRESS" ] || [ -z "$tunnel" ]; then continue; fi
        for range in $ranges; do echo "${range%.*.*}.${peer##*.}.0/26 via $peer"; done
    done >/tmp/routes
    # shellcheck disable=SC2086 # one word for each part of a route
    while read -r wanted; do ip route replace $wanted proto 80; done </tmp/routes
    ip route | grep '/26 via' | while read -r block _; do
        grep -qF "$block " /tmp/routes || ip route del "$block"
    done
    {
        printf '*nat\n:cali-nat-outgoing - [0:0]\n'
        for range in $ranges; do echo "-A cali-nat-outgoing -d $range -j RETURN"; done
        for range in $ranges; do echo "-A cali-nat-outgoing -s $range -j MASQUERADE"; done
        echo COMMIT
    } | iptables-restore --noflush
    iptables -t nat -C POSTROUTING -j cali-nat-outgoing 2>/dev/null || iptables -t nat -A POSTROUTING -j cali-nat-outgoing
}

own_field() { echo "$1" | awk -v address="$ADDRESS" -v field="$2" '$1 == address { print $field }'; }

follow_the_cluster() {
    pools=$(read_pools) && nodes=$(read_nodes) || return 0
    uid=$(own_field "$nodes" 2) own_tunnel=$(own_field "$nodes" 3)
    if [ -n "$own_tunnel" ] && [ "$uid" != "$first_uid" ] && ! ip link | grep -q ': cali'; then
        kubectl annotate node "$NODE" "$TUNNEL-"
    elif [ -n "$own_tunnel" ] && move_tunnel "$pools" "$own_tunnel"; then
        rm -f /tmp/ready
        sleep 2
    fi
    route "$pools" "$nodes"
    touch /tmp/ready
}

# Prints a line for each change of a kind.
watch() {
    while :; do
        kubectl get "$1" --watch -o name || true
        sleep 1
    done
}

until pools=$(read_pools) && nodes=$(read_nodes); do sleep 1; done
[ -n "$pools" ] || make_default_pool || true
first_uid=$(own_field "$nodes" 2)
move_tunnel "$(read_pools)" "$(own_field "$nodes" 3)" || true
{
    watch $POOLS &
    watch nodes &
    wait
} | while read -r _; do
    # One look serves all the changes that have come by now.
    # shellcheck disable=SC3045 # busybox has the option
    while read -r -t 0.1 _; do :; done
    follow_the_cluster || true
done &
wait
