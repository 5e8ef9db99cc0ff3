#!/usr/bin/env bash
# Starts the real flanneld as the snap does: after five seconds, and with this node's settings put over the cluster's.
set -eu
# shellcheck source=runner/lab/microk8s/snap.sh
. /snap/microk8s/current/snap.sh

! has_lock no-flanneld || exit 0
sleep 5
read_flags flanneld
etcdctl --endpoints "$(grep -oP -- '--etcd-endpoints=\K.*' "$SNAP_DATA/args/flanneld")" \
    --cacert "$SNAP_DATA/certs/etcd-ca.crt" --cert "$SNAP_DATA/certs/etcd.crt" --key "$SNAP_DATA/certs/etcd.key" \
    put /coreos.com/network/config "$(<"$SNAP_DATA/args/flannel-network-mgr-config")"
exec "$SNAP/bin/flanneld" "${flags[@]}"
