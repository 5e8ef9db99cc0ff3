# shellcheck shell=bash
# IPv6 on the switch and the hosts, as LAB_IPV6 asks for it.

# ipv6_of ADDRESS: the IPv6 address that ends like an IPv4 address of the lab.
ipv6_of() { echo "fd00:30::${1##*.}"; }

is_dual_stack() { [[ ${LAB_IPV6-} == cluster ]]; }

# A file records the choice, since a host can be rebooted without the setting.
prepare_ipv6() {
    case ${LAB_IPV6-} in
    '') return ;;
    hosts | cluster) touch "$CLUSTER/ipv6" ;;
    *) die "LAB_IPV6 is '$LAB_IPV6'; choose hosts or cluster" ;;
    esac
    on_switch sysctl -qw net.bridge.bridge-nf-call-ip6tables=0
    on_switch ip address add "$(ipv6_of "$SWITCH_IP")/64" dev lan nodad
}

# give_ipv6 HOST PID
give_ipv6() {
    [[ -e $CLUSTER/ipv6 ]] || return 0
    nsenter -t "$2" -n sysctl -qw net.ipv6.conf.all.forwarding=1 net.bridge.bridge-nf-call-ip6tables=1
    nsenter -t "$2" -n ip address add "$(ipv6_of "${HOST_IP[$1]}")/64" dev eth0 nodad
    nsenter -t "$2" -n ip -6 route add default via "$(ipv6_of "$SWITCH_IP")"
}

# The kubelet's own file of flags, which kubeadm leaves alone.
set_both_node_ips() {
    local address=${HOST_IP[$1]}
    echo "KUBELET_EXTRA_ARGS=--node-ip=$address,$(ipv6_of "$address")" >"$CLUSTER/$1/root/etc/default/kubelet"
}
