#!/bin/sh
# Starts the real calico-node in the order of its own image, with loops in runit's place.
set -e
printf '%s\n' '[global]' 'MetadataAddr = None' 'LogFilePath = None' 'LogSeveritySys = None' >/etc/calico/felix.cfg
calico-node -startup
NODENAME=$(cat /var/lib/calico/nodename)
export NODENAME FELIX_FELIXHOSTNAME="$NODENAME" FELIX_DATASTORETYPE="$DATASTORE_TYPE"
calico-node -allocate-tunnel-addrs -allocate-tunnel-addrs-run-once

# Felix exits when its tunnel's address changes. runit starts a service again at once, unless it ran under a second.
keep_running() {
    while :; do
        sleep 1 &
        calico-node "$1" || true
        wait
    done
}

trap exit TERM
keep_running -node-services &
keep_running -felix &
wait
