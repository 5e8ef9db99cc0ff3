# shellcheck shell=bash
# The cluster tier, as kubeadm builds it.

# Older releases of kubeadm want crictl to pull images, which the lab never does.
readonly WITHOUT_CRICTL=--ignore-preflight-errors=FileExisting-crictl

# The API server's extra flags: a mapping in v1beta3, and a list in v1beta4.
api_server_arguments() {
    jq -cn --arg version "$1" '$ARGS.positional | map(capture("(?<name>[^=]+)=(?<value>.*)"))
        | if $version == "v1beta3" then from_entries else . end' --args "${API_FLAGS[@]}" "${@:2}"
}

# api_server_settings VERSION
api_server_settings() {
    local folder=/var/log/audit
    if [[ -z ${LAB_AUDIT-} ]]; then
        echo "{extraArgs: $(api_server_arguments "$1")}"
        return
    fi
    install -D -m 644 "$HERE/audit-policy.yaml" "$CLUSTER/cp1/root$folder/policy.yaml"
    echo "{extraArgs: $(api_server_arguments "$1" "audit-policy-file=$folder/policy.yaml" "audit-log-path=$folder/log")," \
        "extraVolumes: [{name: audit, hostPath: $folder, mountPath: $folder}]}"
}

# write_kubeadm_config NETWORKING
write_kubeadm_config() {
    local dir=$CLUSTER/cp1/root/etc/kubeadm version=v1beta4
    [[ $KUBE_MINOR != 1.30 ]] || version=v1beta3
    mkdir -p "$dir/patches"
    cat >"$dir/config.yaml" <<EOF
apiVersion: kubeadm.k8s.io/$version
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: ${HOST_IP[cp1]}}
nodeRegistration: {imagePullPolicy: Never}
---
apiVersion: kubeadm.k8s.io/$version
kind: ClusterConfiguration
kubernetesVersion: v$KUBE_VERSION
imageRepository: $REPO
controlPlaneEndpoint: "${ENDPOINT-}"
networking: {$1}
apiServer: $(api_server_settings "$version")
etcd: {local: {imageTag: $(etcd_version)}}
dns: {imageTag: $(coredns_tag)}
---
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: cgroupfs
failSwapOn: false
protectKernelDefaults: true # refuse to start rather than write a sysctl
imageGCHighThresholdPercent: 100 # a collected image could not be pulled again
evictionHard: {nodefs.available: 0%, imagefs.available: 0%}
---
apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
conntrack: {maxPerCore: 0} # the table's size is shared with the machine
EOF
}

# logged NAME CMD...: keep a step's output, and show its end if the step fails.
logged() {
    local log=$CLUSTER/$1.log
    "${@:2}" >>"$log" 2>&1 || { tail -n 20 "$log" >&2; die "$1 failed; see $log"; }
}

# init_control_plane NETWORKING SKIPPED_PHASES
init_control_plane() {
    local skipped=$2
    # In 1.30 the checks of `init` cannot be told to do without crictl.
    [[ $KUBE_MINOR != 1.30 ]] || skipped+=,preflight
    say "hosts are up; running kubeadm init"
    write_kubeadm_config "$1"
    logged init on_host cp1 kubeadm init --config /etc/kubeadm/config.yaml --skip-phases "$skipped" \
        --skip-token-print "$WITHOUT_CRICTL"
    cp "$CLUSTER/cp1/root/etc/kubernetes/admin.conf" "$CLUSTER/kubeconfig"
    ln -s /etc/kubernetes/admin.conf "$CLUSTER/cp1/root/root/.kube/config"
}

join_workers() {
    local host join
    say "joining the workers"
    read -ra join < <(on_host cp1 kubeadm token create --ttl 10m --print-join-command)
    for host; do logged "join-$host" on_host "$host" "${join[@]}" "$WITHOUT_CRICTL"; done
}

join_control_planes() {
    local host join key
    say "joining the control planes"
    key=$(on_host cp1 kubeadm init phase upload-certs --upload-certs --config /etc/kubeadm/config.yaml | tail -n 1)
    read -ra join < <(on_host cp1 kubeadm token create --ttl 10m --print-join-command)
    for host; do
        logged "join-$host" on_host "$host" "${join[@]}" --control-plane --certificate-key "$key" "$WITHOUT_CRICTL"
    done
    logged join kc -n kube-system delete secret kubeadm-certs
}

# CoreDNS comes once all nodes are Ready, so that its pods spread over them.
add_coredns() {
    logged nodes kc wait --for condition=Ready nodes --all --timeout 300s
    say "nodes are Ready; adding CoreDNS"
    logged coredns on_host cp1 kubeadm init phase addon coredns --config /etc/kubeadm/config.yaml
    # Skipping the add-on at first recorded "dns.disabled"; take that back.
    logged coredns on_host cp1 kubeadm init phase upload-config kubeadm --config /etc/kubeadm/config.yaml
}

# The cluster as it is when `kubeadm init` is run without --pod-network-cidr, and Flannel is installed.
set_up_without_pod_range() {
    init_control_plane "serviceSubnet: $SERVICE_CIDR" addon/coredns
    join_workers w1 w2
    flannel_manifest "$POD_CIDR" | logged network kc create -f -
    add_coredns
    say "cluster is up, with no pod network"
}

add_network_and_coredns() {
    "${NETWORK}_manifest" "$POD_CIDR" >"$CLUSTER/network.yaml"
    "install_$NETWORK" "$CLUSTER/network.yaml"
    add_coredns
    logged coredns kc -n kube-system rollout status deployment/coredns --timeout 180s
}

# Nothing uses the balancer here, until a plan makes it the endpoint. w2 can then become a control plane.
up_cluster() {
    local workers host pods=$POD_CIDR services=$SERVICE_CIDR
    [[ ${LAB_WORKERS:-2} == [2-6] ]] || die "LAB_WORKERS is '$LAB_WORKERS'; choose 2 to 6"
    mapfile -t workers < <(seq -f w%g "${LAB_WORKERS:-2}")
    choose_network flannel
    ! is_up cluster || return 0
    start_hosts cp1 "${workers[@]}"
    prepare_control_planes w2
    start_balancer cp1 w2
    if [[ -n ${LAB_NO_POD_RANGE-} ]]; then
        set_up_without_pod_range
        return
    fi
    if is_dual_stack; then
        pods+=,$POD_CIDR_V6 services+=,$SERVICE_CIDR_V6
        for host in cp1 "${workers[@]}"; do set_both_node_ips "$host"; done
    fi
    init_control_plane "podSubnet: '$pods', serviceSubnet: '$services'" addon/coredns
    join_workers "${workers[@]}"
    add_network_and_coredns
    declare_up cluster
}

up_ha() {
    choose_network flannel
    ! is_up ha || return 0
    start_hosts cp1 cp2 cp3 w1 spare
    prepare_control_planes cp2 cp3 spare
    start_balancer cp1 cp2 cp3 spare
    ENDPOINT=$BALANCER init_control_plane "podSubnet: $POD_CIDR, serviceSubnet: $SERVICE_CIDR" addon/coredns
    join_control_planes cp2 cp3
    join_workers w1
    add_network_and_coredns
    declare_up ha
}
