#!/usr/bin/env bash
# Starts a worker's proxy to the API servers: the real cluster agent if the lab was given one, or else its stand-in.
set -eu
# shellcheck source=runner/lab/microk8s/snap.sh
. /snap/microk8s/current/snap.sh

has_lock clustered.lock || exit 0
if [[ -x $SNAP/bin/cluster-agent ]]; then
    read_flags apiserver-proxy
    exec "$SNAP/bin/cluster-agent" apiserver-proxy "${flags[@]}"
fi
exec "$SNAP/bin/worker-proxy" :16443 "$(grep -oP 'address: \K[^}]+' "$SNAP_DATA/args/traefik/provider.yaml")"
