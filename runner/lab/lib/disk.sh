# shellcheck shell=bash
# What a new host has on its disk. Its /usr is an overlay on the machine's, and /opt/tools is LAB_TOOLS.

make_disk() {
    local host=$1 root=$CLUSTER/$1/root name
    mkdir -p "$root"/{dev,mnt,proc,run,sys,tmp,usr,opt/{cni/bin,tools},root/.kube} \
        "$root"/{local/{bin,lib},var/{lib,log}} "$CLUSTER/$host"/usr/{upper,scratch} \
        "$root"/etc/{cni/net.d,containerd,default,kubernetes/manifests,pam.d,ssh,systemd}
    chmod 1777 "$root/tmp"
    for name in bin sbin lib lib64; do ln -s "usr/$name" "$root/$name"; done
    ln -s /run "$root/var/run"
    ln -s /proc/self/mounts "$root/etc/mtab"
    cp -a /etc/{alternatives,ld.so.cache,os-release,protocols,services} "$root/etc/"

    echo "$host" >"$root/etc/hostname"
    echo "${HOST_IP[$host]}" >"$CLUSTER/$host/addresses"
    openssl rand -hex 16 >"$root/etc/machine-id"
    printf '127.0.0.1 localhost\n%s %s\n' "${HOST_IP[$host]}" "$host" >"$root/etc/hosts"
    echo "nameserver $SWITCH_IP" >"$root/etc/resolv.conf" # nothing answers there
    echo 'hosts: files' >"$root/etc/nsswitch.conf"

    add_programs "$root"
    add_users "$root"
    add_sshd "$host" "$root"
    add_containerd "$root"
    cp -r "$HERE/units" "$root/etc/systemd/system"
    ln -s systemd-hostnamed.service "$root/etc/systemd/system/dbus-org.freedesktop.hostname1.service"
    enable_units "$root" {ssh,containerd,kubelet}.service dbus.socket
}

# enable_units ROOT UNIT...
enable_units() {
    local wants=$1/etc/systemd/system/lab.target.wants unit
    mkdir -p "$wants"
    for unit in "${@:2}"; do ln -s "../$unit" "$wants/"; done
}

# Where a host sees a file of LAB_TOOLS.
on_disk() { echo "/opt/tools${1#"$LAB_TOOLS"}"; }

add_programs() {
    local root=$1 program
    for program in "$BIN"/kube{adm,ctl,let} "$(go_programs)"/etcd{ctl,utl}; do
        ln -s "$(on_disk "$program")" "$root/local/bin/"
    done
    for program in bridge host-local loopback portmap; do
        ln -s "/opt/tools/cni/lib/cni/$program" "$root/opt/cni/bin/"
    done
}

add_users() {
    local root=$1
    printf '%s\n' 'root:*:0:0::/root:/bin/bash' 'sshd:*:100:65534::/run/sshd:/bin/false' \
        'messagebus:*:101:65534::/:/bin/false' 'ubuntu:*:1000:1000::/home/ubuntu:/bin/bash' >"$root/etc/passwd"
    printf '%s\n' 'root:x:0:' 'ubuntu:x:1000:' 'nogroup:x:65534:' >"$root/etc/group"
    printf '%s\n' 'Defaults env_reset, !fqdn' "Defaults secure_path=$HOST_PATH" \
        'ubuntu ALL=(ALL) NOPASSWD: ALL' >"$root/etc/sudoers"
    chmod 440 "$root/etc/sudoers"
    printf '%s required pam_permit.so\n' account session >"$root/etc/pam.d/sudo"
    printf '%s required pam_permit.so\n' auth >>"$root/etc/pam.d/sudo"
}

add_sshd() {
    local host=$1 root=$2 home
    ssh-keygen -qt ed25519 -N '' -C '' -f "$root/etc/ssh/host_key"
    echo "${HOST_IP[$host]},$(second_address "$host") $(<"$root/etc/ssh/host_key.pub")" >>"$CLUSTER/known_hosts"
    for home in root home/ubuntu; do install -D -m 644 "$CLUSTER/ssh_key.pub" "$root/$home/.ssh/authorized_keys"; done
    chown -R 1000:1000 "$root/home/ubuntu"
    printf '%s\n' 'HostKey /etc/ssh/host_key' 'AuthenticationMethods publickey' \
        'Subsystem sftp internal-sftp' >"$root/etc/ssh/sshd_config"
}

# restrict_oom_score_adj: lowering the score needs CAP_SYS_RESOURCE, which root in a sandbox may lack.
add_containerd() {
    cat >"$1/etc/containerd/config.toml" <<EOF
version = 2
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "$REPO/pause:3.10.1"
  restrict_oom_score_adj = true
  disable_apparmor = true
[plugins."io.containerd.grpc.v1.cri".cni]
  bin_dir = "/opt/cni/bin"
  conf_dir = "/etc/cni/net.d"
EOF
}
