#!/usr/bin/env bash
# Stands in for the `microk8s` command, of which a move needs one use.
set -euo pipefail
# shellcheck source=runner/lab/microk8s/snap.sh
. /snap/microk8s/current/snap.sh

if [[ $* != 'refresh-certs --cert server.crt' ]]; then
    echo "the lab's microk8s knows only: refresh-certs --cert server.crt" >&2
    exit 2
fi
rm -f "$SNAP_DATA/certs/server.crt"
reissue_server_certificate
systemctl restart snap.microk8s.daemon-kubelite
