#!/usr/bin/env bash
# Stands in for the snap's kubelite service: Kubernetes' own programs, which
# read their flags from args/ as they start, and live and die together.
set -u
# shellcheck source=runner/lab/microk8s/snap.sh
. /snap/microk8s/current/snap.sh
cd "$SNAP_DATA/args" || exit

start() {
    read_flags "$1"
    "$SNAP/bin/$1" "${flags[@]}" &
}

# Only the first rule of the first backend is looked for, and none is ever removed.
range=$(grep cluster-cidr kube-proxy | cut -d= -f2)
accept=(-m comment --comment 'generated for MicroK8s pods' -j ACCEPT)
if ! iptables-legacy -w -C FORWARD -s "$range" "${accept[@]}"; then
    for backend in legacy nft; do
        for side in -s -d; do "iptables-$backend" -w -A FORWARD "$side" "$range" "${accept[@]}"; done
    done
fi

# shellcheck disable=SC2046 # one word for each process
trap 'kill -KILL $(jobs -p); wait' EXIT
trap 'exit 0' TERM
if ! has_lock clustered.lock; then
    start kube-apiserver
    until curl -fsk -o /dev/null https://127.0.0.1:6443/readyz; do
        kill -0 $! || exit 1
        sleep 0.2
    done
    start kube-controller-manager
    start kube-scheduler
fi
until ctr version >/dev/null; do sleep 0.2; done
start kubelet
start kube-proxy
wait -n
exit 1
