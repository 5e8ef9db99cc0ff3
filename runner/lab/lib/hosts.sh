# shellcheck shell=bash
# The hosts and their switch, seen from outside.

known_host() { [[ -n $1 && -n ${HOST_IP[$1]-} ]] || die "no host '$1' (try: ${HOSTS[*]})"; }

on_switch() {
    local pid
    pid=$(live_pid "$CLUSTER/switch.pid") || die "the cluster is not up"
    nsenter -t "$pid" -n -- "$@"
}

kc() { on_switch env -i "$BIN/kubectl" --kubeconfig "$CLUSTER/kubeconfig" --cache-dir "$CLUSTER/cache" "$@"; }

on_host() (
    known_host "$1"
    pid=$(live_pid "$CLUSTER/$1/init.pid") || die "host $1 is not up"
    join_cgroups "$1"
    exec nsenter -t "$pid" -m -u -i -n -p -C -- \
        env -i PATH="$HOST_PATH" HOME=/root TERM="${TERM:-dumb}" "${@:2}"
)

# The switch is also the hosts' default gateway. It forwards nothing, and serves
# one page on port 8080 to play a machine outside the cluster.
start_switch() {
    mkdir "$CLUSTER/www"
    echo outside >"$CLUSTER/www/index.html"
    daemon "$CLUSTER/switch" unshare --net busybox httpd -f -p 8080 -h "$CLUSTER/www"
    wait_for 10 "the switch" switch_is_apart
    on_switch sysctl -qw net.ipv4.ip_forward=0 net.bridge.bridge-nf-call-iptables=0
    on_switch ip -batch - <<EOF
link set lo up
link add lan address 02:00:00:00:00:01 type bridge
address add $SWITCH_IP/24 dev lan
link set lan up
EOF
}

switch_is_apart() {
    local pid
    pid=$(live_pid "$CLUSTER/switch.pid") && [[ ! /proc/$pid/ns/net -ef /proc/self/ns/net ]]
}

# Start a host and plug it into the switch. Its systemd waits for that.
power_on() {
    local host=$1 dir=$CLUSTER/$1 pid
    rm -f "$dir/root/var/lib/booted"
    make_cgroups "$host"
    daemon "$dir/console" env LAB_DIR="$LAB_DIR" LAB_TOOLS="$LAB_TOOLS" \
        unshare --mount --uts --ipc --net --pid --kill-child bash "$SELF" _boot "$host"
    wait_for 60 "$host to boot" test -e "$dir/root/var/lib/booted"
    pid=$(pgrep -P "$(live_pid "$dir/console.pid")")
    record_pid "$dir/init.pid" "$pid"
    # A fixed MAC address keeps the neighbours' ARP caches right across reboots.
    on_switch ip link add "$host" up master lan type veth \
        peer name eth0 address "02:00:00:00:00:${HOST_IP[$host]##*.}" netns "$pid"
    apply_addresses "$host"
    nsenter -t "$pid" -n ip link set lo up
    nsenter -t "$pid" -n ip link set eth0 up
    give_ipv6 "$host" "$pid"
    nsenter -t "$pid" -n ip route add default via "$SWITCH_IP"
    wait_for 60 "systemd on $host" test -S "/proc/$pid/root/run/systemd/private"
    wait_for 60 "the services of $host" on_host "$host" systemctl is-active lab.target
}

power_off() {
    halt "$CLUSTER/$1/init.pid"
    halt "$CLUSTER/$1/console.pid"
    remove_cgroups "$1" # leftovers would stall the next kubelet
}

reboot_host() {
    known_host "$1"
    alive "$CLUSTER/switch.pid" || die "the cluster is not up"
    power_off "$1"
    on_switch ip link delete "$1" 2>/dev/null || true
    power_on "$1"
}

# The key with which the hosts' user logs in, and an ssh that knows the hosts.
prepare_ssh() {
    ssh-keygen -qt ed25519 -N '' -C lab -f "$CLUSTER/ssh_key"
    mkdir "$CLUSTER/bin"
    printf '#!/bin/sh\nexec /usr/bin/ssh -F %q "$@"\n' "$CLUSTER/ssh_config" >"$CLUSTER/bin/ssh"
    chmod +x "$CLUSTER/bin/ssh"
}

# What `up` was asked for. A cluster that was made with other settings is replaced.
settings() { echo "$1 $KUBE_MINOR $NETWORK ${LAB_FLANNEL_BACKEND-} ${LAB_CALICO-} ${LAB_CLUSTER_AGENT-} ${LAB_WORKERS-} ${LAB_AUDIT-} ${LAB_IPV6-} ${LAB_DATASTORE-} ${LAB_CILIUM_IPAM-}"; }

# choose_network DEFAULT
choose_network() {
    NETWORK=${LAB_NETWORK:-${LAB_CALICO:+calico}}
    NETWORK=${NETWORK:-$1}
    case $NETWORK in
    flannel) check_flannel_settings ;;
    calico) check_calico_settings ;;
    calico-operator) check_calico_operator_settings ;;
    cilium) check_cilium_settings ;;
    none) [[ $1 == none ]] || die "only k3s brings a network of its own" ;;
    *) die "LAB_NETWORK is '$NETWORK'; choose flannel, calico, calico-operator or cilium" ;;
    esac
}

# is_up LAYOUT: whether that cluster is up. Its dead hosts are booted again.
is_up() {
    local host
    [[ -e $CLUSTER/ready && $(<"$CLUSTER/ready") == "$(settings "$1")" ]] || return 1
    alive "$CLUSTER/switch.pid" || return 1
    for host in "${HOSTS[@]}"; do
        [[ ! -d $CLUSTER/$host ]] || alive "$CLUSTER/$host/init.pid" || reboot_host "$host"
    done
}

declare_up() {
    settings "$1" >"$CLUSTER/ready"
    say "cluster is up; try: $0 kubectl get nodes"
}

need_cluster_support() {
    ((EUID == 0)) || die "the cluster tier needs root"
    check_cgroups
}

start_hosts() {
    local host
    need_cluster_support
    umask 022
    down_cluster
    install_all
    claim "$CLUSTER"
    echo "$KUBE_MINOR" >"$CLUSTER/kubernetes"
    prepare_ssh
    list_cgroups >"$CLUSTER/cgroups"
    start_switch
    prepare_ipv6
    for host; do
        make_disk "$host"
        power_on "$host"
        import_images "$host" pause busybox labnet kube-proxy coredns
        "prepare_$NETWORK" "$host"
    done
    prepare_control_planes cp1
}

prepare_control_planes() {
    local host
    for host; do import_images "$host" etcd kube-{apiserver,controller-manager,scheduler}; done
}

down_cluster() {
    local host
    claimed "$CLUSTER" || return 0
    for host in "${HOSTS[@]}"; do power_off "$host"; done
    halt "$CLUSTER/balancer.pid"
    halt "$CLUSTER/datastore.pid"
    halt "$CLUSTER/switch.pid"
    remove_cgroups
    rm -rf --one-file-system "$CLUSTER"
}
