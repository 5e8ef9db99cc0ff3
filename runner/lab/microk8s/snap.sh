# shellcheck shell=bash
# What the stand-ins for the snap's programs share. Each is written from MicroK8s 1.35's own scripts.
export SNAP=/snap/microk8s/current SNAP_DATA=/var/snap/microk8s/current SNAP_COMMON=/var/snap/microk8s/common

has_lock() { [[ -e $SNAP_DATA/var/lock/$1 ]]; }

# Sets `flags` to the words of a file under args/, without its comments and quotes.
read_flags() {
    local text
    text=$(sed -e '/^\s*#/d' -e "s|\${SNAP_DATA}|$SNAP_DATA|" -e "s|\${SNAP_COMMON}|$SNAP_COMMON|" "$SNAP_DATA/args/$1")
    # shellcheck disable=SC2034 # the caller uses it
    read -ra flags <<<"$(tr -d "\"'" <<<"$text" | tr '\n' ' ')"
}

# The host's addresses, less the first IPv4 address of each of these interfaces.
certified_addresses() {
    local device
    for device in vxlan.calico flannel.1 cni0 ovn0; do
        # No host has all of them.
        ip -j -4 addr show "$device" 2>/dev/null | jq -r '.[0].addr_info[0].local // empty' || true
    done | grep -vxFf - <(hostname -I | xargs -n 1)
}

# The template, with the host's addresses numbered from 3 in the marker's place.
render_csr_template() {
    local entries
    entries=$(certified_addresses | awk '{ printf "IP.%d = %s\\n", NR + 2, $0 }')
    sed "s/#MOREIPS/$entries/" "$SNAP_DATA/certs/csr.conf.template"
}

reissue_server_certificate() (
    cd "$SNAP_DATA/certs" || exit
    render_csr_template >csr.conf
    openssl req -new -key server.key -config csr.conf |
        openssl x509 -req -CA ca.crt -CAkey ca.key -days 365 -extfile csr.conf -extensions v3_ext -out server.crt
)
