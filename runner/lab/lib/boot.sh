# shellcheck shell=bash
# How a host starts, seen from inside.

# The first process of a new host. A cgroup namespace is rooted where its creator stands.
host_boot() {
    [[ $$ == 1 ]] || die "_boot is for internal use"
    join_cgroups "$1"
    exec unshare --cgroup bash "$SELF" _assemble "$1"
}

# Assemble the host's mounts, then become its systemd.
host_assemble() {
    local root=$CLUSTER/$1/root name setting
    [[ $$ == 1 ]] || die "_assemble is for internal use"
    mount --bind "$root" "$root"
    cd "$root"
    mount -t overlay -o lowerdir=/usr,upperdir=../usr/upper,workdir=../usr/scratch usr usr
    mount --bind local usr/local
    mount --bind -o ro "$LAB_TOOLS" opt/tools
    mount -t tmpfs -o mode=755 run run
    mount -t proc proc proc
    mount -t sysfs -o ro sysfs sys

    mount -t tmpfs -o mode=755 dev dev
    cp -a /dev/{null,zero,full,random,urandom,tty} dev/
    mkdir dev/{pts,shm} run/{sshd,sysctl}
    mount -t devpts -o newinstance,ptmxmode=666 devpts dev/pts
    mount -t tmpfs shm dev/shm
    ln -s pts/ptmx dev/ptmx
    ln -s null dev/kmsg # the kubelet insists on opening it
    ln -s /proc/self/fd dev/fd
    ln -s fd/0 dev/stdin
    ln -s fd/1 dev/stdout
    ln -s fd/2 dev/stderr
    touch var/log/console dev/console
    mount --bind var/log/console dev/console
    mount_cgroups

    # Only net.* sysctls belong to a namespace. Lock the others, and show the
    # kubelet the values that it would otherwise set for the whole machine.
    for name in proc/sys/*; do
        [[ $name == proc/sys/net ]] || mount --bind -o ro "$name" "$name"
    done
    for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 \
        kernel/panic_on_oops=1 kernel/keys/root_maxkeys=1000000 \
        kernel/keys/root_maxbytes=25000000; do
        name=${setting%=*}
        echo "${setting#*=}" >"run/sysctl/${name##*/}"
        mount --bind "run/sysctl/${name##*/}" "proc/sys/$name"
    done

    pivot_root . mnt
    cd /
    umount -l /mnt
    mount --make-rshared /
    hostname -F /etc/hostname
    echo 1 >/proc/sys/net/ipv4/ip_forward
    echo 1 >/proc/sys/net/bridge/bridge-nf-call-iptables
    touch /var/lib/booted
    until [[ -n $(ip route show default) ]]; do sleep 0.1; done
    # With these paths, systemd sees the lab's units alone: nothing of Debian's own start-up runs.
    exec env -i container=lab SYSTEMD_UNIT_PATH=/etc/systemd/system SYSTEMD_GENERATOR_PATH=/dev/null \
        /usr/lib/systemd/systemd --unit lab.target --log-target console
}
