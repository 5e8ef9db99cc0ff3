# shellcheck shell=bash
# The real Calico under its real operator, both from the folder LAB_CALICO.

readonly CALICO_OPERATOR_FILES=(operator apiserver calico-typha tigera-operator.yaml)
# The operator of Calico 3.32 has this version built in.
readonly CALICO_VERSION=v3.32.1

operator_image() { echo "$REPO/$1:$CALICO_VERSION"; }

check_calico_operator_settings() {
    local name
    has_real_calico || die "LAB_NETWORK=calico-operator needs LAB_CALICO"
    [[ $KUBE_MINOR == 1.34 ]] || die "LAB_NETWORK=calico-operator needs the admission policies of 1.34"
    check_calico_settings
    for name in "${CALICO_OPERATOR_FILES[@]}"; do
        [[ -f $LAB_CALICO/$name ]] || die "LAB_CALICO has no $name; the operator needs: ${CALICO_OPERATOR_FILES[*]}"
    done
}

prepare_calico-operator() {
    local name
    prepare_calico "$1"
    build_image "$CLUSTER/calico-operator.tar" "$(operator_image operator)" '{}' "$LAB_CALICO/operator"
    build_image "$CLUSTER/calico-typha.tar" "$(operator_image typha)" '{"Entrypoint": ["calico-typha"]}' \
        "$LAB_CALICO/calico-typha" /var/log/calico/
    build_image "$CLUSTER/calico-apiserver.tar" "$(operator_image apiserver)" \
        '{"Entrypoint": ["apiserver"], "WorkingDir": "/code"}' "$LAB_CALICO/apiserver" /code/ /tmp/
    for name in operator typha apiserver; do import_archive "$1" "$CLUSTER/calico-$name.tar"; done
}

# calico-operator_manifest POD_RANGE
calico-operator_manifest() { sed "s|@POD_RANGE@|$1|" "$HERE/calico/installation.yaml"; }

# install_calico-operator MANIFEST
install_calico-operator() {
    logged network kc create -f "$HERE/calico/without-bpf.yaml"
    sed "s|image: .*/tigera/operator:.*|image: $(operator_image operator)|" "$LAB_CALICO/tigera-operator.yaml" |
        logged network kc create -f -
    wait_for 180 "the operator's CRDs" kc apply -f "$1"
    wait_for 300 "calico-node" kc -n calico-system rollout status daemonset/calico-node
    wait_for 300 "Calico's API server" kc wait apiserver/default --for 'jsonpath={.status.state}=Ready'
}
