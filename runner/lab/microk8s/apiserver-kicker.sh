#!/usr/bin/env bash
# Stands in for the snap's certificate kicker. When the template or the host's addresses have changed, it reissues the
# API server's certificate. Only then does it stop kubelite, and remove every container.
set -u
# shellcheck source=runner/lab/microk8s/snap.sh
. /snap/microk8s/current/snap.sh

watches_addresses() {
    ! has_lock no-cert-reissue &&
        ! grep -qE -- '--(advertise|bind)-address' "$SNAP_DATA/args/kube-apiserver" &&
        [[ -n $(ip route show default) ]]
}

restart_everything() {
    local id
    # The real one first makes a second certificate and restarts the cluster agent. The old kubelet runs on meanwhile.
    sleep 3
    systemctl stop snap.microk8s.daemon-kubelite
    for id in $(ctr -n k8s.io tasks list -q); do ctr -n k8s.io tasks delete --force "$id"; done
    for id in $(ctr -n k8s.io containers list -q); do ctr -n k8s.io containers delete "$id"; done
    systemctl kill --signal KILL snap.microk8s.daemon-containerd
    systemctl restart snap.microk8s.daemon-containerd
    systemctl start snap.microk8s.daemon-kubelite
}

! has_lock clustered.lock || exit 0
restarts_in_a_row=0
while ((restarts_in_a_row < 5)); do
    sleep 5
    if watches_addresses && ! render_csr_template | cmp -s - "$SNAP_DATA/certs/csr.conf"; then
        echo "reissuing the certificate"
        reissue_server_certificate
        restart_everything
        restarts_in_a_row=$((restarts_in_a_row + 1))
    else
        restarts_in_a_row=0
    fi
done
exit 1
