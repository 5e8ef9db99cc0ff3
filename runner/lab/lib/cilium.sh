# shellcheck shell=bash
# Cilium as the pod network: its real operator, and the stand-in in cilium/ for its agent. The real agent must never run
# here, because it needs BPF settings that belong to the whole machine.

cilium_ipam() { echo "${LAB_CILIUM_IPAM:-cluster-pool}"; }
cilium_operator_program() { pinned_program cilium/operator cilium-operator; }

check_cilium_settings() {
    case $(cilium_ipam) in
    cluster-pool | kubernetes) ;;
    *) die "LAB_CILIUM_IPAM is '$LAB_CILIUM_IPAM'; choose cluster-pool or kubernetes" ;;
    esac
}

install_cilium_operator() {
    CGO_ENABLED=0 build_pinned_program cilium/operator "$(cilium_operator_program)" \
        -tags ipam_provider_operator github.com/cilium/cilium/operator
}

prepare_cilium() {
    with_tools_locked install_cilium_operator
    build_image "$CLUSTER/cilium.tar" "$REPO/cilium:v1.18.17" '{}' "$(cilium_operator_program)" "$BIN/kubectl" iptables \
        /usr/bin/ip "$HERE/cilium/stand-in-agent.sh=/bin/agent"
    import_archive "$1" "$CLUSTER/cilium.tar"
}

# cilium_manifest POD_RANGE
cilium_manifest() {
    local pools=()
    [[ $(cilium_ipam) == cluster-pool ]] || pools=(-e '/^  cluster-pool-/d')
    sed "${pools[@]}" -e "s|@POD_RANGE@|$1|" -e "s|@IPAM@|$(cilium_ipam)|" "$HERE/cilium/cilium.yaml"
}

# install_cilium MANIFEST
install_cilium() {
    logged network kc create -f "$1"
    logged network kc -n kube-system rollout status daemonset/cilium --timeout 300s
}
