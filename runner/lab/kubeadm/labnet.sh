#!/bin/sh
# labnet is the pod network, a stand-in for Flannel's host-gw backend under
# Flannel's own object names and rule comments. It reads its range once, at start; fails if its
# node's podCIDR is outside that range; writes a bridge configuration; routes to
# the other nodes; and masquerades what leaves. It never removes a firewall rule.
set -eu
NETWORK=$(tr -d ' \n' </config/net-conf.json | sed 's/.*"Network":"\([^"]*\)".*/\1/')
until own=$(timeout 3 kubectl get node "$NODE" -o 'jsonpath={.spec.podCIDR}'); do sleep 1; done
[ "$(ipcalc -n "${own%/*}/${NETWORK#*/}")" = "NETWORK=${NETWORK%/*}" ] ||
    { echo "podCIDR '$own' is not in $NETWORK"; exit 1; }
rule() { table=$1; shift; iptables -t "$table" -C "$@" 2>/dev/null || iptables -t "$table" -A "$@"; }
rule nat POSTROUTING -s "$NETWORK" ! -d "$NETWORK" -m comment --comment "flanneld masq" -j MASQUERADE
rule filter FORWARD -s "$NETWORK" -m comment --comment "flanneld forward" -j ACCEPT
rule filter FORWARD -d "$NETWORK" -m comment --comment "flanneld forward" -j ACCEPT
configure() {
    printf '{"cniVersion": "1.0.0", "name": "cbr0", "plugins": [{"type": "bridge",
  "bridge": "cni0", "isDefaultGateway": true, "hairpinMode": true,
  "ipam": {"type": "host-local", "ranges": [[{"subnet": "%s"}]]}}]}\n' "$1" >/net.d/new
    if cmp -s /net.d/new /net.d/10-flannel.conflist; then rm /net.d/new
    else mv /net.d/new /net.d/10-flannel.conflist; fi
}
trap exit TERM
fields='{.type} {.object.metadata.name} {.object.status.addresses[0].address} {.object.spec.podCIDR}'
while :; do
    # Before kube-proxy has made its rules, a connection would hang for 30 s.
    until timeout 1 nc "$KUBERNETES_SERVICE_HOST" 443 -e true; do sleep 0.5; done
    kubectl get nodes --watch --output-watch-events -o "jsonpath=$fields"'{"\n"}' |
        while read -r event name address cidr; do
            if [ -z "$cidr" ]; then continue
            elif [ "$name" = "$NODE" ]; then configure "$cidr"
            elif [ "$event" = DELETED ]; then ip route del "$cidr" via "$address" || true
            else ip route replace "$cidr" via "$address" || true
            fi
        done
    sleep 2
done &
wait
