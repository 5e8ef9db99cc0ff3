# shellcheck shell=bash
# Flannel as the pod network. It is always the real flanneld.

flannel_backend() { echo "${LAB_FLANNEL_BACKEND:-vxlan}"; }

check_flannel_settings() {
    case $(flannel_backend) in
    vxlan | host-gw) ;;
    *) die "LAB_FLANNEL_BACKEND is '$LAB_FLANNEL_BACKEND'; choose vxlan or host-gw" ;;
    esac
}

prepare_flannel() { import_images "$1" flannel; }

# flannel_manifest POD_RANGE
flannel_manifest() {
    local ipv6=
    ! is_dual_stack || ipv6="\"EnableIPv6\": true, \"IPv6Network\": \"$POD_CIDR_V6\", "
    sed -e "s|@POD_RANGE@|$1|" -e "s|@IPV6@|$ipv6|" -e "s|@BACKEND@|$(flannel_backend)|" "$HERE/flannel/flannel.yaml"
}

# install_flannel MANIFEST
install_flannel() {
    logged network kc create -f "$1"
    logged network kc -n kube-flannel rollout status daemonset/kube-flannel-ds --timeout 300s
}
