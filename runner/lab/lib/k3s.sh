# shellcheck shell=bash
# The cluster tier laid out as k3s: the real programs under the stand-in in k3s/, with the files that k3s's installer
# writes. Each datastore's layout has the ranges in other places.

readonly K3S_TOKEN=lab-server-token K3S_URL=https://${HOST_IP[cp1]}:6443
readonly K3S_CONFIG=etc/rancher/k3s/config.yaml

kine_program() { pinned_program k3s/kine kine; }
k3s_program() { pinned_program k3s/stand-in k3s; }

install_k3s_programs() {
    # SQLite is written in C.
    CGO_ENABLED=1 build_pinned_program k3s/kine "$(kine_program)" github.com/k3s-io/kine
    CGO_ENABLED=1 build_pinned_program k3s/stand-in "$(k3s_program)" .
}

# k3s brings its own Flannel.
prepare_none() { :; }

make_k3s_authority() {
    local tls=$CLUSTER/tls key=(-nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256)
    mkdir "$tls"
    logged certificate openssl req -x509 "${key[@]}" -days 365 -subj /CN=k3s-server-ca \
        -keyout "$tls/server-ca.key" -out "$tls/server-ca.crt"
    logged certificate openssl genrsa -out "$tls/service.key" 2048
    logged certificate openssl req -x509 "${key[@]}" -days 365 -subj /O=system:masters/CN=admin \
        -CA "$tls/server-ca.crt" -CAkey "$tls/server-ca.key" -addext basicConstraints=CA:FALSE \
        -keyout "$CLUSTER/admin.key" -out "$CLUSTER/admin.crt"
    jq -n --rawfile ca "$tls/server-ca.crt" --rawfile certificate "$CLUSTER/admin.crt" --rawfile key "$CLUSTER/admin.key" \
        --arg server "$K3S_URL" '{apiVersion: "v1", kind: "Config", "current-context": "lab",
        clusters: [{name: "lab", cluster: {$server, "certificate-authority-data": ($ca | @base64)}}],
        users: [{name: "admin", user: {"client-certificate-data": ($certificate | @base64), "client-key-data": ($key | @base64)}}],
        contexts: [{name: "lab", context: {cluster: "lab", user: "admin"}}]}' >"$CLUSTER/kubeconfig"
}

# install_k3s HOST UNIT ROLE ARGUMENT...: the unit is laid out as the installer's, with one quoted argument on each line.
install_k3s() {
    local host=$1 unit=$2 root=$CLUSTER/$1/root program argument
    on_host "$host" systemctl disable --quiet --now kubelet
    for program in "$BIN"/kube-{apiserver,controller-manager,scheduler,proxy} "$(go_programs)"/{etcd,flanneld} \
        "$(kine_program)" "$(k3s_program)"; do
        ln -s "$(on_disk "$program")" "$root/local/bin/"
    done
    ln -s "$(on_disk "$(go_programs)/flannel")" "$root/opt/cni/bin/"
    install -m 600 /dev/null "$root/etc/systemd/system/$unit.service.env"
    {
        printf '%s\n' '[Unit]' 'After=containerd.service' '[Install]' 'WantedBy=lab.target' '[Service]' 'Type=notify' \
            'EnvironmentFile=-/etc/default/%N' "EnvironmentFile=-/etc/systemd/system/$unit.service.env" \
            'KillMode=process' 'Delegate=yes' 'TasksMax=infinity' 'TimeoutStartSec=0' 'Restart=always' 'RestartSec=5s'
        printf 'ExecStart=/usr/local/bin/k3s \\\n    %s \\\n' "$3"
        for argument in "${@:4}"; do
            # A variable is expanded only outside quotes.
            [[ $argument == \$* ]] || argument="'$argument'"
            printf '\t%s \\\n' "$argument"
        done
        echo
    } >"$root/etc/systemd/system/$unit.service"
}

# install_k3s_server HOST ARGUMENT...
install_k3s_server() {
    local root=$CLUSTER/$1/root
    install_k3s "$1" k3s server "${@:2}"
    mkdir -p "$root/var/lib/rancher/k3s/server" "$root/local/share/k3s"
    cp -r "$CLUSTER/tls" "$root/var/lib/rancher/k3s/server/"
    sed "s|@IMAGE@|$REPO/coredns:$(coredns_tag)|" "$HERE/k3s/coredns.yaml" >"$root/local/share/k3s/coredns.yaml"
    add_lines "$1" etc/systemd/system/k3s.service.env "K3S_TOKEN='$K3S_TOKEN'"
    if [[ $NETWORK != none ]]; then
        add_lines "$1" "$K3S_CONFIG.d/network.yaml" 'flannel-backend: none'
    fi
}

install_k3s_agent() {
    install_k3s "$1" k3s-agent agent
    add_lines "$1" etc/systemd/system/k3s-agent.service.env "K3S_TOKEN='$K3S_TOKEN'" "K3S_URL='$K3S_URL'"
}

# add_lines HOST PATH LINE...
add_lines() {
    local file=$CLUSTER/$1/root/$2
    mkdir -p "${file%/*}"
    printf '%s\n' "${@:3}" >>"$file"
}

# One server that has k3s's defaults and no configuration file. The agent of the host spare is installed, and not started.
lay_out_sqlite() {
    install_k3s_server cp1
    install_k3s_agent w1
    install_k3s_agent w2
    add_lines w2 "$K3S_CONFIG" 'node-name: w2'
    install_k3s spare k3s-agent agent
}

lay_out_etcd() {
    local ranges=('cluster-cidr: 10.42.0.0/16' 'service-cidr: 10.43.0.0/16')
    install_k3s_server cp1
    add_lines cp1 "$K3S_CONFIG" 'cluster-init: true' "${ranges[@]}"
    install_k3s_server cp2
    add_lines cp2 "$K3S_CONFIG" "server: $K3S_URL"
    add_lines cp2 "$K3S_CONFIG.d/50-ranges.yaml" "${ranges[@]}"
    install_k3s_server cp3 --server "$K3S_URL" --cluster-cidr 10.42.0.0/16 --service-cidr=10.43.0.0/16
    install_k3s_agent w1
}

# Two servers on an etcd that runs on the switch.
lay_out_external() {
    local endpoint=http://$SWITCH_IP:2379 host
    daemon "$CLUSTER/datastore" nsenter -t "$(live_pid "$CLUSTER/switch.pid")" -n "$(go_programs)/etcd" \
        --data-dir "$CLUSTER/etcd" --listen-client-urls "$endpoint" --advertise-client-urls "$endpoint"
    for host in cp1 cp2; do
        # shellcheck disable=SC2016 # systemd expands it
        install_k3s_server "$host" "--datastore-endpoint=$endpoint" '$RANGES'
        add_lines "$host" etc/default/k3s 'NO_PROXY=127.0.0.1,10.42.0.0/16,10.43.0.0/16' \
            'RANGES="--cluster-cidr 10.42.0.0/16 --service-cidr 10.43.0.0/16 --cluster-dns 10.43.0.10"'
    done
    install_k3s_agent w1
}

up_k3s() {
    local datastore=${LAB_DATASTORE:-sqlite} servers agents=(w1) idle=() host
    case $datastore in
    sqlite) servers=(cp1) agents=(w1 w2) idle=(spare) ;;
    etcd) servers=(cp1 cp2 cp3) ;;
    external) servers=(cp1 cp2) ;;
    *) die "LAB_DATASTORE is '$datastore'; choose sqlite, etcd or external" ;;
    esac
    choose_network none
    ! is_up k3s || return 0
    start_hosts "${servers[@]}" "${agents[@]}" "${idle[@]}"
    make_k3s_authority
    "lay_out_$datastore"
    say "hosts are up; starting k3s"
    for host in "${servers[@]}"; do logged k3s on_host "$host" timeout 300 systemctl enable --now k3s; done
    for host in "${agents[@]}"; do logged k3s on_host "$host" timeout 300 systemctl enable --now k3s-agent; done
    if [[ $NETWORK != none ]]; then
        "${NETWORK}_manifest" 10.42.0.0/16 >"$CLUSTER/network.yaml"
        "install_$NETWORK" "$CLUSTER/network.yaml"
    fi
    logged nodes kc wait --for condition=Ready nodes --all --timeout 300s
    logged coredns kc -n kube-system rollout status deployment/coredns --timeout 180s
    declare_up k3s
}
