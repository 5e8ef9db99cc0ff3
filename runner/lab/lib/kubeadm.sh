# shellcheck shell=bash
# The cluster tier, as kubeadm builds it.

# write_kubeadm_config NETWORKING
write_kubeadm_config() {
    local dir=$CLUSTER/cp1/root/etc/kubeadm probe
    mkdir -p "$dir/patches"
    # kubeadm probes /livez and /readyz, which this etcd predates.
    {
        printf 'spec:\n  containers:\n  - name: etcd\n'
        for probe in liveness readiness startup; do
            echo "    ${probe}Probe: {httpGet: {path: /health}}"
        done
    } >"$dir/patches/etcd.yaml"
    cat >"$dir/config.yaml" <<EOF
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: ${HOST_IP[cp1]}}
nodeRegistration: {imagePullPolicy: Never}
patches: {directory: /etc/kubeadm/patches}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: v$KUBE_VERSION
imageRepository: $REPO
networking: {$1}
apiServer:
  extraArgs: [{name: feature-gates, value: $API_GATES}, {name: runtime-config, value: $API_VERSIONS}]
etcd: {local: {imageTag: $ETCD_VERSION}}
dns: {imageTag: v$COREDNS_VERSION}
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

install_labnet() {
    kc create namespace kube-flannel
    kc -n kube-flannel create serviceaccount labnet
    kc create clusterrole labnet --verb get,list,watch --resource nodes
    kc create clusterrolebinding labnet --clusterrole labnet --serviceaccount kube-flannel:labnet
    kc -n kube-flannel create configmap kube-flannel-cfg --from-file script="$HERE/kubeadm/labnet.sh" \
        --from-literal net-conf.json="$(jq -n --arg range "$POD_CIDR" '{Network: $range, Backend: {Type: "host-gw"}}')"
    kc create -f - <<EOF
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: kube-flannel-ds, namespace: kube-flannel, labels: {app: flannel}}
spec:
  selector: {matchLabels: {app: flannel}}
  template:
    metadata: {labels: {app: flannel}}
    spec:
      hostNetwork: true
      serviceAccountName: labnet
      priorityClassName: system-node-critical
      tolerations: [{operator: Exists}]
      containers:
      - name: kube-flannel
        image: $REPO/labnet:1
        command: [sh, /config/script]
        securityContext: {capabilities: {add: [NET_ADMIN]}}
        env:
        - {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
        volumeMounts: [{name: config, mountPath: /config}, {name: cni, mountPath: /net.d}]
      volumes:
      - {name: config, configMap: {name: kube-flannel-cfg}}
      - {name: cni, hostPath: {path: /etc/cni/net.d}}
EOF
}

# logged NAME CMD...: keep a step's output, and show its end if the step fails.
logged() {
    local log=$CLUSTER/$1.log
    "${@:2}" >>"$log" 2>&1 || { tail -n 20 "$log" >&2; die "$1 failed; see $log"; }
}

need_cluster_support() {
    ((EUID == 0)) || die "the cluster tier needs root"
    [[ -d /sys/fs/cgroup/memory ]] || die "the cluster tier needs cgroup v1"
}

# Whether a cluster of this flavour is up. Its dead hosts are booted again.
is_up() {
    local host
    [[ -e $CLUSTER/ready-$1 ]] && alive "$CLUSTER/switch.pid" || return 1
    for host in "${HOSTS[@]}"; do
        [[ ! -d $CLUSTER/$host ]] || alive "$CLUSTER/$host/init.pid" || reboot_host "$host"
    done
}

start_hosts() {
    local host
    need_cluster_support
    umask 022
    down_cluster
    install_all
    claim "$CLUSTER"
    ssh-keygen -qt ed25519 -N '' -C lab -f "$CLUSTER/ssh_key"
    list_cgroups >"$CLUSTER/cgroups"
    start_switch
    for host; do
        make_disk "$host"
        power_on "$host"
        import_images "$host"
    done
}

# init_control_plane NETWORKING SKIPPED_PHASES
init_control_plane() {
    say "hosts are up; running kubeadm init"
    write_kubeadm_config "$1"
    logged init on_host cp1 kubeadm init --config /etc/kubeadm/config.yaml --skip-phases "$2" --skip-token-print
    cp "$CLUSTER/cp1/root/etc/kubernetes/admin.conf" "$CLUSTER/kubeconfig"
    ln -s /etc/kubernetes/admin.conf "$CLUSTER/cp1/root/root/.kube/config"
}

join_workers() {
    local host join
    say "joining the workers"
    read -ra join < <(on_host cp1 kubeadm token create --ttl 10m --print-join-command)
    for host; do logged "join-$host" on_host "$host" "${join[@]}"; done
}

add_coredns() {
    logged nodes kc wait --for condition=Ready nodes --all --timeout 180s
    say "nodes are Ready; adding CoreDNS"
    # The add-on keeps a Corefile that it finds. Its own is too new for this
    # CoreDNS, and forwards to other resolvers.
    kc -n kube-system create configmap coredns --from-file "$HERE/kubeadm/Corefile" >/dev/null
    logged coredns on_host cp1 kubeadm init phase addon coredns --config /etc/kubeadm/config.yaml
    # Skipping the add-on at first recorded "dns.disabled"; take that back.
    logged coredns on_host cp1 kubeadm init phase upload-config kubeadm --config /etc/kubeadm/config.yaml
}

up_cluster() {
    ! is_up cluster || return 0
    start_hosts "${HOSTS[@]}"
    init_control_plane "podSubnet: $POD_CIDR, serviceSubnet: $SERVICE_CIDR" addon/coredns
    install_labnet >/dev/null
    join_workers "${HOSTS[@]:1}"
    add_coredns
    logged coredns kc -n kube-system rollout status deployment/coredns --timeout 180s
    touch "$CLUSTER/ready-cluster"
    say "cluster is up; try: $0 kubectl get nodes"
}

down_cluster() {
    local host
    claimed "$CLUSTER" || return 0
    for host in "${HOSTS[@]}"; do power_off "$host"; done
    halt "$CLUSTER/switch.pid"
    remove_cgroups
    rm -rf --one-file-system "$CLUSTER"
}
