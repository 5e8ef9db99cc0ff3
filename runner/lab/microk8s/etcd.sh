#!/usr/bin/env bash
# The datastore is a service of its own, as MicroK8s's is from 1.23. Here it is etcd, in dqlite's place.
set -eu
# shellcheck source=runner/lab/microk8s/snap.sh
. /snap/microk8s/current/snap.sh

! has_lock clustered.lock || exit 0
read_flags etcd
exec "$SNAP/bin/etcd" "${flags[@]}"
