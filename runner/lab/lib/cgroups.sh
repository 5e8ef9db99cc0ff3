# shellcheck shell=bash
# The hosts' cgroups, under v1 or v2. $CLUSTER/cgroups lists the lab's folder in each hierarchy.

# The kubelet refuses to start without these.
readonly KUBELET_CONTROLLERS=(cpu cpuset memory pids)

has_cgroup_v2() { [[ -e /sys/fs/cgroup/cgroup.controllers ]]; }

check_cgroups() {
    local controller enabled=/sys/fs/cgroup/cgroup.subtree_control
    if ! has_cgroup_v2; then
        [[ -d /sys/fs/cgroup/memory ]] || die "the cluster tier needs cgroups under /sys/fs/cgroup"
        return
    fi
    for controller in "${KUBELET_CONTROLLERS[@]}"; do
        grep -qw "$controller" "$enabled" || die "the cluster tier needs: echo +$controller >$enabled"
    done
}

# Under v1, the lab's cgroups go below the caller's own, so that the caller's limits apply to the cluster too.
# Under v2, a cgroup that has processes cannot pass controllers on, so they go at the top.
list_cgroups() {
    local options path id
    id=kube-lab-$(cksum <<<"$LAB_DIR" | cut -d' ' -f1)
    if has_cgroup_v2; then
        echo "/sys/fs/cgroup/$id"
        return
    fi
    while IFS=: read -r _ options path; do
        [[ -z $options ]] || echo "/sys/fs/cgroup/${options#name=}${path%/}/$id"
    done </proc/self/cgroup
}

make_cgroups() {
    local base dir file
    while read -r base; do
        mkdir -p "$base/$1"
        if has_cgroup_v2; then
            sed 's/[^ ]\+/+&/g' "$base/cgroup.controllers" >"$base/cgroup.subtree_control"
            continue
        fi
        for dir in "$base" "$base/$1"; do
            for file in cpuset.cpus cpuset.mems; do
                [[ ! -e $dir/$file ]] || cat "$dir/../$file" >"$dir/$file"
            done
        done
    done <"$CLUSTER/cgroups"
}

# Move the calling shell beside a host's systemd, in every hierarchy.
join_cgroups() {
    local base dir
    while read -r base; do
        dir=$base/$1/init.scope
        [[ -d $dir ]] || dir=$base/$1
        echo "$BASHPID" >"$dir/cgroup.procs"
    done <"$CLUSTER/cgroups"
}

# remove_cgroups [HOST]: one host's subtree, or the whole lab's.
remove_cgroups() {
    local base dir
    [[ -e $CLUSTER/cgroups ]] || return 0
    while read -r base; do
        dir=$base/${1-}
        [[ ! -d $dir ]] || wait_for 30 "$dir to empty" find "$dir" -depth -type d -delete
    done <"$CLUSTER/cgroups"
}

# Called in a new host's root folder. Inside a cgroup namespace, each mount shows only this host's subtree.
mount_cgroups() {
    local options name
    if has_cgroup_v2; then
        mount -t cgroup2 cgroup2 sys/fs/cgroup
        return
    fi
    mount -t tmpfs -o mode=755 cgroup sys/fs/cgroup
    while IFS=: read -r _ options _; do
        [[ -n $options ]] || continue
        name=${options#name=}
        mkdir "sys/fs/cgroup/$name"
        mount -t cgroup -o "${options/#name=/none,name=}" cgroup "sys/fs/cgroup/$name"
    done </proc/self/cgroup
    # systemd would mount the controllers that the machine leaves unused, and so turn them on for all of it.
    awk 'NR == 1 || $2 != 0' /proc/cgroups >run/cgroups
    mount --bind run/cgroups proc/cgroups
    mount -o remount,bind,ro sys/fs/cgroup
}
