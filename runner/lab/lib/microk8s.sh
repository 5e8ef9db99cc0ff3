# shellcheck shell=bash
# The cluster tier laid out as MicroK8s.
#
# kubeadm makes the certificates and joins the worker. Then the real programs move under the stand-ins in microk8s/,
# which run as the snap's units and take their flags from MicroK8s's files.

readonly MICROK8S_PODS=10.1.0.0/16 MICROK8S_SERVICES=10.152.183.0/24 MICROK8S_DNS=10.152.183.10
readonly MICROK8S_HOSTS=(cp1 w1)
readonly MICROK8S_UNITS=(snap.microk8s.daemon-{containerd,etcd,kubelite,apiserver-kicker,apiserver-proxy,flanneld}.service)
# The files name this variable, which the snap's programs expand.
# shellcheck disable=SC2016
readonly IN_SNAP_DATA='${SNAP_DATA}'

snap_data() { echo "$CLUSTER/$1/root/var/snap/microk8s/current"; }

# The flags of one of kubeadm's static pods, one on each line.
static_pod_flags() { sed -n 's/^ *- --/--/p' "$CLUSTER/cp1/root/etc/kubernetes/manifests/$1.yaml"; }

install_snap() {
    local root=$CLUSTER/$1/root program
    local snap=$root/snap/microk8s/current
    mkdir -p "$snap/bin" "$root/snap/bin" "$root/var/snap/microk8s/7731"/{args/cni-network,certs,credentials,var/lock}
    ln -s 7731 "$(snap_data "$1")"
    cp "$HERE"/microk8s/*.sh "$snap/"
    install "$HERE/microk8s/microk8s.sh" "$root/snap/bin/microk8s"
    for program in "$BIN"/{kube-{apiserver,controller-manager,scheduler,proxy},kubelet} \
        "$(go_programs)"/{etcd,flanneld,worker-proxy}; do
        ln -s "$(on_disk "$program")" "$snap/bin/"
    done
    [[ -z ${LAB_CLUSTER_AGENT-} ]] || install "$LAB_CLUSTER_AGENT/cluster-agent" "$snap/bin/"
    cp "$HERE"/microk8s/units/* "$root/etc/systemd/system/"
}

# shellcheck disable=SC2094 # the manifests that are read lie elsewhere
write_control_plane_flags() {
    local name
    # With an advertised address, the kicker would leave the certificate alone.
    static_pod_flags kube-apiserver | sed -e /--advertise-address/d \
        -e "s|/etc/kubernetes/pki/apiserver\.|$IN_SNAP_DATA/certs/server.|" >kube-apiserver
    # Without an election, a restart does not wait for the old leader's lease.
    for name in kube-controller-manager kube-scheduler; do
        static_pod_flags "$name" | sed 's/--leader-elect=true/--leader-elect=false/' >"$name"
    done
    echo "--cluster-cidr=$MICROK8S_PODS" >>kube-controller-manager
    static_pod_flags etcd >etcd
}

write_node_flags() {
    # The conntrack table's size is shared with the machine.
    printf '%s\n' "--kubeconfig=$IN_SNAP_DATA/credentials/proxy.config" "--cluster-cidr=$MICROK8S_PODS" \
        --conntrack-max-per-core=0 >kube-proxy
    printf '%s\n' "--kubeconfig=$IN_SNAP_DATA/credentials/kubelet.config" --config=/var/lib/kubelet/config.yaml \
        "--cluster-dns=$MICROK8S_DNS" >kubelet
    printf '%s\n' HTTPS_PROXY=http://lab:proxy-password@proxy.invalid:3128 \
        "NO_PROXY=127.0.0.1,$MICROK8S_PODS,$MICROK8S_SERVICES" >containerd-env
    printf '%s\n' "IPv4_CLUSTER_CIDR=$MICROK8S_PODS" "IPv4_SERVICE_CIDR=$MICROK8S_SERVICES" >cni-env
    printf '{"Network": "%s", "Backend": {"Type": "%s"}}\n' "$MICROK8S_PODS" "$(flannel_backend)" >flannel-network-mgr-config
}

write_worker_proxy_settings() {
    local folder=/var/snap/microk8s/current/args/traefik
    mkdir traefik
    printf '%s\n' "--traefik-config $folder/traefik.yaml" "--kubeconfig $IN_SNAP_DATA/credentials/kubelet.config" \
        '--refresh-interval 30s' >apiserver-proxy
    echo "{entryPoints: {apiserver: {address: ':16443'}}, providers: {file: {filename: $folder/provider.yaml, watch: true}}}" \
        >traefik/traefik.yaml
    echo "{tcp: {services: {kube-apiserver: {loadBalancer: {servers: [{address: ${HOST_IP[cp1]}:6443}]}}}}}" \
        >traefik/provider.yaml
}

# A worker reaches the API server through its own proxy.
write_credentials() {
    local host=$1 folder server=127.0.0.1:16443
    folder=$(snap_data "$host")/credentials
    [[ $host != cp1 ]] || server=127.0.0.1:6443
    sed "s|server: .*|server: https://$server|" "$CLUSTER/kubeconfig" >"$folder/proxy.config"
    sed "s|server: .*|server: https://$server|" "$CLUSTER/$host/root/etc/kubernetes/kubelet.conf" >"$folder/kubelet.config"
}

issue_server_certificate() {
    local certs pki=$CLUSTER/cp1/root/etc/kubernetes/pki
    certs=$(snap_data cp1)/certs
    cp "$pki"/ca.{crt,key} "$HERE/microk8s/csr.conf.template" "$certs/"
    cp "$pki/apiserver.key" "$certs/server.key"
    logged certificate on_host cp1 bash -c '. /snap/microk8s/current/snap.sh; reissue_server_certificate'
}

# With `ha-cluster` off, flanneld is a service of the snap, and keeps its leases in etcd.
configure_snap_flannel() {
    local root=$CLUSTER/$1/root data pki=$CLUSTER/cp1/root/etc/kubernetes/pki
    local subnet_file=/var/snap/microk8s/common/run/flannel/subnet.env
    data=$(snap_data "$1")
    cp "$pki/etcd/ca.crt" "$data/certs/etcd-ca.crt"
    cp "$pki/apiserver-etcd-client.crt" "$data/certs/etcd.crt"
    cp "$pki/apiserver-etcd-client.key" "$data/certs/etcd.key"
    printf '%s\n' "--etcd-endpoints=https://${HOST_IP[cp1]}:2379" "--etcd-cafile=$IN_SNAP_DATA/certs/etcd-ca.crt" \
        "--etcd-certfile=$IN_SNAP_DATA/certs/etcd.crt" "--etcd-keyfile=$IN_SNAP_DATA/certs/etcd.key" \
        "--subnet-file=$subnet_file" --ip-masq=true >"$data/args/flanneld"
    ln -s "$(on_disk "$(go_programs)/flannel")" "$root/opt/cni/bin/"
    jq -n --arg subnetFile "$subnet_file" '{cniVersion: "0.3.1", name: "microk8s-flannel-network",
        plugins: [{type: "flannel", $subnetFile, delegate: {hairpinMode: true, isDefaultGateway: true}}]}' \
        >"$root/etc/cni/net.d/10-flannel.conflist"
}

write_snap_files() {
    local host=$1 data
    data=$(snap_data "$host")
    install_snap "$host"
    write_credentials "$host"
    (cd "$data/args" && write_control_plane_flags && write_node_flags)
    if [[ $NETWORK == calico ]]; then
        cp "$CLUSTER/network.yaml" "$data/args/cni-network/cni.yaml"
        touch "$data/var/lock/no-flanneld"
    else
        configure_snap_flannel "$host"
    fi
    # A join leaves this lock on both of its nodes.
    touch "$data/var/lock/no-cert-reissue"
    if [[ $host != cp1 ]]; then
        touch "$data/var/lock/clustered.lock"
        (cd "$data/args" && write_worker_proxy_settings)
    fi
    # Like the snap's own, these files belong to a group that may write them.
    chgrp -R 997 "$data/args"
    chmod -R ug+rwX,o-rwx "$data/args"
    # Every test waits for a heartbeat, so they come each second.
    echo 'nodeLeaseDurationSeconds: 4' >>"$CLUSTER/$host/root/var/lib/kubelet/config.yaml"
}

static_pods_are_gone() { ! on_host cp1 pgrep -f '^(etcd|kube-(apiserver|controller-manager|scheduler)) '; }

switch_to_snap_units() {
    local host=$1 root=$CLUSTER/$1/root backend
    on_host "$host" systemctl stop kubelet containerd
    rm "$root"/etc/systemd/system/{,lab.target.wants/}{kubelet,containerd}.service
    enable_units "$root" "${MICROK8S_UNITS[@]}"
    for backend in legacy nft; do on_host "$host" "iptables-$backend" -P FORWARD DROP; done
    on_host "$host" systemctl daemon-reload
    on_host "$host" systemctl start "${MICROK8S_UNITS[@]}"
    wait_for 120 "the API server" kc get --raw /readyz
}

up_microk8s() {
    local host
    choose_network calico
    [[ -z ${LAB_CLUSTER_AGENT-} || -f $LAB_CLUSTER_AGENT/cluster-agent ]] || die "LAB_CLUSTER_AGENT has no cluster-agent"
    ! is_up microk8s || return 0
    start_hosts "${MICROK8S_HOSTS[@]}"
    init_control_plane "serviceSubnet: $MICROK8S_SERVICES" addon
    join_workers w1

    say "moving the hosts to MicroK8s's layout"
    [[ $NETWORK != calico ]] || calico_manifest "$MICROK8S_PODS" >"$CLUSTER/network.yaml"
    for host in "${MICROK8S_HOSTS[@]}"; do write_snap_files "$host"; done
    issue_server_certificate
    rm "$CLUSTER"/cp1/root/etc/kubernetes/manifests/*.yaml
    wait_for 120 "the static pods to stop" static_pods_are_gone
    # The snap's own programs reach the API server on loopback, whatever the host's address is.
    sed -i 's|server: .*|server: https://127.0.0.1:6443|' "$CLUSTER"/cp1/root/etc/kubernetes/{controller-manager,scheduler}.conf
    for host in "${MICROK8S_HOSTS[@]}"; do switch_to_snap_units "$host"; done
    logged nodes kc label nodes --all microk8s.io/cluster=true
    logged nodes kc taint node cp1 node-role.kubernetes.io/control-plane-
    [[ $NETWORK != calico ]] || install_calico "$CLUSTER/network.yaml"

    add_coredns
    # MicroK8s runs one DNS pod, which a rollout keeps until the new one is ready. The lab's pod also stops and starts
    # without delay.
    logged coredns kc -n kube-system patch deployment coredns -p '{"spec": {"replicas": 1,
        "strategy": {"rollingUpdate": {"maxSurge": "10%", "maxUnavailable": 0}}, "template": {"spec": {
        "terminationGracePeriodSeconds": 1, "containers": [{"name": "coredns", "readinessProbe": {"periodSeconds": 1}}]}}}}'
    logged coredns kc -n kube-system rollout status deployment/coredns --timeout 180s
    logged coredns kc -n kube-system delete configmap kubeadm-config kubelet-config
    declare_up microk8s
}
