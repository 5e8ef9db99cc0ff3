# shellcheck shell=bash
# The api tier: a control plane on loopback, with no kubelets.

api_kubectl() { "$BIN/kubectl" --kubeconfig "$API/kubeconfig" --cache-dir "$API/cache" "$@"; }

# api_cert NAME SUBJECT [OPENSSL_ARG...]
api_cert() {
    openssl req -x509 -nodes -days 30 -newkey ec -pkeyopt ec_paramgen_curve:P-256 \
        -keyout "$API/$1.key" -out "$API/$1.crt" -subj "$2" "${@:3}" 2>>"$API/openssl.log"
}

# api_kubeconfig USER_JSON: with no user, this is what cluster-info publishes.
api_kubeconfig() {
    jq -n --rawfile ca "$API/ca.crt" --arg server "https://127.0.0.1:$LAB_API_PORT" \
        --argjson user "$1" '
        {apiVersion: "v1", kind: "Config", clusters: [{name: (if $user then "lab" else "" end),
          cluster: {server: $server, "certificate-authority-data": ($ca | @base64)}}]}
        + if $user then {users: [{name: "admin", user: $user}], "current-context": "lab",
            contexts: [{name: "lab", context: {cluster: "lab", user: "admin"}}]} else {} end'
}

# api_node NAME ADDRESS: a Ready node with no kubelet behind it.
api_node() {
    jq -n --arg name "$1" --arg ip "$2" --arg version "v$KUBE_VERSION" '
        {cpu: "4", memory: "8Gi", pods: "110"} as $size | (now | todate) as $now
        | "node-role.kubernetes.io/control-plane" as $role | ($name == "cp1") as $cp
        | {apiVersion: "v1", kind: "Node",
           metadata: {name: $name, labels: ({"kubernetes.io/hostname": $name,
             "kubernetes.io/os": "linux"} + if $cp then {($role): ""} else {} end)},
           spec: {taints: (if $cp then [{key: $role, effect: "NoSchedule"}] else [] end)},
           status: {capacity: $size, allocatable: $size, nodeInfo: {kubeletVersion: $version},
             addresses: [{type: "InternalIP", address: $ip}],
             conditions: [{type: "Ready", status: "True", reason: "KubeletReady",
               lastHeartbeatTime: $now, lastTransitionTime: $now}]}}' | api_kubectl create -f -
}

api_settled() {
    local taints
    taints=$(api_kubectl get nodes -o 'jsonpath={..taints[*].key}') &&
        [[ $taints != *not-ready* ]] && api_kubectl get serviceaccount default
}

api_alive() {
    local name
    for name in "${API_DAEMONS[@]}"; do alive "$API/$name.pid" || return 1; done
}

up_api() {
    local etcd=http://127.0.0.1:$((LAB_API_PORT + 1)) peer=http://127.0.0.1:$((LAB_API_PORT + 2))
    local leaf=(-CA "$API/ca.crt" -CAkey "$API/ca.key" -addext basicConstraints=CA:FALSE)
    local common=(--kubeconfig "$API/kubeconfig" --leader-elect=false --secure-port 0
        --bind-address 127.0.0.1)
    local host port
    if [[ -e $API/ready && $(<"$API/kubernetes") == "$KUBE_MINOR" ]] && api_alive; then return; fi
    down_api
    with_tools_locked install_control_plane
    with_tools_locked install_conda helm kubernetes-helm
    for port in "$LAB_API_PORT" "${etcd##*:}" "${peer##*:}"; do
        [[ -z $(ss -Hltn "sport = :$port") ]] || die "port $port is taken; set LAB_API_PORT"
    done
    claim "$API"
    echo "$KUBE_MINOR" >"$API/kubernetes"

    api_cert ca /CN=lab-ca
    api_cert server /CN=kube-apiserver "${leaf[@]}" -addext subjectAltName=IP:127.0.0.1
    api_cert admin /O=system:masters/CN=admin "${leaf[@]}"
    api_cert accounts /CN=service-accounts
    api_kubeconfig "$(jq -n --rawfile crt "$API/admin.crt" --rawfile key "$API/admin.key" \
        '{"client-certificate-data": ($crt | @base64), "client-key-data": ($key | @base64)}')" \
        >"$API/kubeconfig"

    daemon "$API/etcd" "$(go_programs)/etcd" --data-dir "$API/etcd" \
        --listen-client-urls "$etcd" --advertise-client-urls "$etcd" \
        --listen-peer-urls "$peer" --initial-advertise-peer-urls "$peer" \
        --initial-cluster "default=$peer"
    # Endpoints may not hold a loopback address, hence no endpoint reconciler.
    daemon "$API/apiserver" "$BIN/kube-apiserver" --etcd-servers "$etcd" \
        --bind-address 127.0.0.1 --advertise-address 127.0.0.1 --secure-port "$LAB_API_PORT" \
        --endpoint-reconciler-type none --kubelet-preferred-address-types InternalIP \
        --tls-cert-file "$API/server.crt" --tls-private-key-file "$API/server.key" \
        --client-ca-file "$API/ca.crt" --authorization-mode Node,RBAC \
        --enable-bootstrap-token-auth --allow-privileged \
        "${API_FLAGS[@]/#/--}" \
        --service-account-issuer "https://127.0.0.1:$LAB_API_PORT" \
        --service-account-key-file "$API/accounts.crt" \
        --service-account-signing-key-file "$API/accounts.key" \
        --service-cluster-ip-range "$SERVICE_CIDR"
    wait_for 120 "the API server" api_kubectl get --raw /readyz

    {
        for host in cp1 w1 w2; do api_node "$host" "127.0.1.${HOST_IP[$host]##*.}"; done
        api_kubectl -n kube-public create configmap cluster-info \
            --from-literal kubeconfig="$(api_kubeconfig null)"
        api_kubectl -n kube-public create role cluster-info \
            --verb get --resource configmaps --resource-name cluster-info
        api_kubectl -n kube-public create rolebinding cluster-info \
            --role cluster-info --user system:anonymous
    } >/dev/null

    # The long grace period keeps nodes Ready although they send no heartbeats.
    daemon "$API/controller-manager" "$BIN/kube-controller-manager" "${common[@]}" \
        --controllers '*,bootstrapsigner,tokencleaner' --kube-api-qps 200 --kube-api-burst 400 \
        --root-ca-file "$API/ca.crt" --service-account-private-key-file "$API/accounts.key" \
        --cluster-signing-cert-file "$API/ca.crt" --cluster-signing-key-file "$API/ca.key" \
        --allocate-node-cidrs --cluster-cidr "$POD_CIDR" --node-monitor-grace-period 8760h \
        --flex-volume-plugin-dir "$API/flexvolume"
    daemon "$API/scheduler" "$BIN/kube-scheduler" "${common[@]}"
    wait_for 120 "the controllers" api_settled
    touch "$API/ready"
    say "api tier is up: $API/kubeconfig"
}

down_api() {
    local name
    claimed "$API" || return 0
    for name in "${API_DAEMONS[@]}"; do halt "$API/$name.pid"; done
    rm -rf "$API"
}
