#!/usr/bin/env bash
# Stands in for Calico's CNI plugin. A pod gets an address from its node's block
# in an enabled IPPool, or does not start. Blocks and handles are recorded as
# Calico records them, and a block outlives its pods.
set -euo pipefail
export PATH=/usr/sbin:/usr/bin
readonly CREDENTIALS=/etc/cni/net.d/calico

if [[ $CNI_COMMAND == VERSION ]]; then
    echo '{"cniVersion": "1.0.0", "supportedVersions": ["1.0.0"]}'
    exit
fi
read -r node server < <(jq -r '"\(.node) \(.server)"')
device=cali${CNI_CONTAINERID:0:11} handle=k8s-pod-network.$CNI_CONTAINERID

api() {
    curl -sS --noproxy '*' --max-time 5 --cacert $CREDENTIALS-certificate-authority -H 'Content-Type: application/json' \
        --cert $CREDENTIALS-client-certificate --key $CREDENTIALS-client-key --resolve "kubernetes:6443:$server" \
        "https://kubernetes:6443/apis/crd.projectcalico.org/v1/$1" "${@:2}"
}

# record RESOURCE KIND NAME SPEC
record() {
    api "$1" -o /dev/null -d "{\"apiVersion\": \"crd.projectcalico.org/v1\", \"kind\": \"$2\",
        \"metadata\": {\"name\": \"$3\"}, \"spec\": $4}"
}

# allocate SUBNET: the real host-local plugin keeps the books.
allocate() {
    printf '{"cniVersion": "1.0.0", "name": "pods", "ipam": {"type": "host-local", "subnet": "%s"}}' "$1" |
        /opt/cni/bin/host-local
}

case $CNI_COMMAND in
ADD)
    pool=$(api ippools -f | jq -er 'first(.items[].spec | select(.disabled != true) | .cidr)')
    # The pools here are /16s, in which a node's block has the last number of its address.
    block=${pool%.*.*}.${node##*.}.0/26
    address=$(allocate "$block" | jq -er '.ips[0].address | split("/")[0]')
    record ipamblocks IPAMBlock "${block//[.\/]/-}" "{\"cidr\": \"$block\"}"
    record blockaffinities BlockAffinity "${block//[.\/]/-}" "{\"cidr\": \"$block\"}"
    record ipamhandles IPAMHandle "$handle" "{\"block\": {\"$block\": 1}}"
    ip link add "$device" address ee:ee:ee:ee:ee:ee up type veth peer name "$CNI_IFNAME" netns "$CNI_NETNS"
    nsenter --net="$CNI_NETNS" ip -batch - <<EOT
link set $CNI_IFNAME up
address add $address/32 dev $CNI_IFNAME
neighbour add 169.254.1.1 lladdr ee:ee:ee:ee:ee:ee dev $CNI_IFNAME
route add default via 169.254.1.1 dev $CNI_IFNAME onlink
EOT
    ip route replace "$address/32" dev "$device"
    printf '{"cniVersion": "1.0.0", "interfaces": [{"name": "%s", "sandbox": "%s"}], "ips": [{"address": "%s/32", "interface": 0}]}' \
        "$CNI_IFNAME" "$CNI_NETNS" "$address"
    ;;
DEL)
    ip link delete "$device" 2>/dev/null || true
    # An address is released by its container's id, whatever the subnet.
    allocate 192.0.2.0/24
    api "ipamhandles/$handle" -X DELETE -o /dev/null
    ;;
esac
