# shellcheck shell=bash
# Calico as the pod network: the real one from the folder LAB_CALICO, or else the stand-in in calico/.

readonly CALICO_FILES=(calico-node calico install kube-controllers check-status calico.yaml)
readonly CALICO_KINDS=(IPPool:ippools IPAMBlock:ipamblocks BlockAffinity:blockaffinities IPAMHandle:ipamhandles)

has_real_calico() { [[ -n ${LAB_CALICO-} ]]; }

check_calico_settings() {
    local name
    has_real_calico || return 0
    for name in "${CALICO_FILES[@]}"; do
        [[ -f $LAB_CALICO/$name ]] || die "LAB_CALICO has no $name; it needs: ${CALICO_FILES[*]}"
    done
}

# They are built for each cluster, since the folder's programs may have changed.
build_calico_images() {
    local plugins=/opt/cni/bin
    # The second name of each is the one that the operator asks for.
    build_image "$CLUSTER/calico-node.tar" "$REPO/calico-node:1 $(operator_image node)" '{"Entrypoint": ["/bin/start"]}' \
        "$LAB_CALICO/calico-node=/bin/calico-node" "$HERE/calico/start.sh=/bin/start" \
        iptables /usr/sbin/ipset /usr/sbin/conntrack /usr/bin/ip /etc/calico/
    build_image "$CLUSTER/calico-cni.tar" "$REPO/calico-cni:1 $(operator_image cni)" '{}' "$LAB_CALICO/install=$plugins/install" \
        "$LAB_CALICO/calico=$plugins/calico" "$LAB_CALICO/calico=$plugins/calico-ipam"
    build_image "$CLUSTER/calico-controllers.tar" "$REPO/calico-controllers:1 $(operator_image kube-controllers)" \
        '{"Entrypoint": ["kube-controllers"], "User": "999"}' \
        "$LAB_CALICO/kube-controllers" "$LAB_CALICO/check-status=/usr/bin/check-status" /status/
}

prepare_calico() {
    local host=$1 root=$CLUSTER/$1/root name
    if has_real_calico; then
        build_calico_images
        for name in node cni controllers; do import_archive "$host" "$CLUSTER/calico-$name.tar"; done
    else
        install "$HERE/calico/stand-in-cni.sh" "$root/opt/cni/bin/calico"
    fi
}

# calico_manifest POD_RANGE
calico_manifest() {
    local folder=$CLUSTER/calico-manifest kind
    if has_real_calico; then
        mkdir -p "$folder"
        cp "$LAB_CALICO/calico.yaml" "$folder/"
        sed "s|@POD_RANGE@|$1|" "$HERE/calico/kustomization.yaml" >"$folder/kustomization.yaml"
        "$BIN/kubectl" kustomize "$folder"
        return
    fi
    for kind in "${CALICO_KINDS[@]}"; do
        sed -e "s/@KIND@/${kind%:*}/" -e "s/@PLURAL@/${kind#*:}/" "$HERE/calico/stand-in-crd.yaml"
    done
    sed "s|@POD_RANGE@|$1|" "$HERE/calico/stand-in.yaml"
}

# The stand-in's CNI plugin talks to the API server with the administrator's certificate.
configure_stand_in_cni() {
    local host=$1 folder=$CLUSTER/$1/root/etc/cni/net.d name server=${HOST_IP[cp1]}
    # The control plane's own address may change.
    [[ $host != cp1 ]] || server=127.0.0.1
    for name in client-certificate client-key certificate-authority; do
        sed -n "s/^ *$name-data: //p" "$CLUSTER/kubeconfig" | base64 -d >"$folder/calico-$name"
    done
    jq -n --arg node "${HOST_IP[$host]}" --arg server "$server" \
        '{cniVersion: "1.0.0", name: "pods", plugins: [{type: "calico", $node, $server}]}' >"$folder/10-calico.conflist"
}

# install_calico MANIFEST
install_calico() {
    local host
    if ! has_real_calico; then
        for host in "${HOSTS[@]}"; do
            [[ ! -d $CLUSTER/$host ]] || configure_stand_in_cni "$host"
        done
        logged network kc -n kube-system create configmap calico-node --from-file script="$HERE/calico/stand-in-node.sh"
    fi
    logged network kc create -f "$1"
    logged network kc -n kube-system rollout status daemonset/calico-node --timeout 300s
}
