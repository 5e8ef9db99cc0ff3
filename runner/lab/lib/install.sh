# shellcheck shell=bash
# Packages and programs: from Debian, from conda-forge, and from the Go modules pinned under go/.

install_packages() {
    local package missing=()
    for package; do
        [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    need_root
    say "installing ${missing[*]}"
    apt-get -qq update
    DEBIAN_FRONTEND=noninteractive apt-get -qqy -o DPkg::Lock::Timeout=300 \
        install --no-install-recommends "${missing[@]}" >/dev/null
}

# install_conda FOLDER PACKAGE...
install_conda() {
    local folder=$LAB_TOOLS/$1
    [[ ! -e $folder/installed ]] || return 0
    command -v micromamba >/dev/null || die "micromamba is needed"
    say "installing $1"
    micromamba create -qy -p "$folder" -c conda-forge "${@:2}" >/dev/null
    touch "$folder/installed"
}

# It changes with any pin, so that programs and images are then built again.
go_fingerprint() { (cd "$HERE/go" && find . -type f | LC_ALL=C sort | xargs cat | cksum | cut -d' ' -f1); }
go_programs() { echo "$LAB_TOOLS/go-$(go_fingerprint)"; }

# pinned_version FOLDER MODULE
pinned_version() { grep -oP -m1 "\Q$2\E \Kv\S+" "$HERE/go/$1/go.mod"; }
# kubeadm refuses to upgrade a CoreDNS whose tag is newer than itself. So the image has the tag that kubeadm 1.34
# installs, whichever version is in it.
coredns_tag() { echo v1.12.1; }
etcd_version() { pinned_version etcd go.etcd.io/etcd/server/v3 | tr -d v; }

# install_go FOLDER BUILT_NAME=NAME...: build the tools of a module, and give them their usual names.
install_go() {
    local module=$1 programs pair needs_c=0
    programs=$(go_programs)
    [[ ! -e $programs/$module.installed ]] || return 0
    command -v go >/dev/null || die "Go is needed to build $module"
    say "building $module"
    # flanneld's UDP backend is written in C.
    [[ $module != flannel ]] || needs_c=1
    CGO_ENABLED=$needs_c GOBIN=$programs/$module.built \
        go install -C "$HERE/go/$module" -buildvcs=false -trimpath -gcflags=all=-dwarf=false -ldflags=-s tool
    for pair in "${@:2}"; do mv "$programs/$module.built/${pair%=*}" "$programs/${pair#*=}"; done
    mv "$programs/$module.built" "$programs/$module.installed"
}

# pinned_program FOLDER NAME: the path of a program that only some labs need. It changes with the folder's files.
pinned_program() { echo "$LAB_TOOLS/$2-$(cat "$HERE/$1"/* | cksum | cut -d' ' -f1)/$2"; }

# build_pinned_program FOLDER PATH GO_BUILD_ARGUMENT...
build_pinned_program() {
    [[ ! -e $2 ]] || return 0
    say "building ${2##*/}"
    go build -C "$HERE/$1" -buildvcs=false -trimpath -gcflags=all=-dwarf=false -ldflags=-s -o "$2" "${@:3}"
}

# Several labs may share LAB_TOOLS, and start at the same time.
with_tools_locked() {
    mkdir -p "$LAB_TOOLS"
    (
        flock 9
        "$@"
    ) 9>"$LAB_TOOLS/lock"
}

install_control_plane() {
    install_packages iproute2 jq openssl
    install_conda "kubernetes-$KUBE_VERSION" kubernetes-{server,node,client}="$KUBE_VERSION"
    install_go etcd server=etcd etcdctl=etcdctl etcdutl=etcdutl
}

install_cluster() {
    install_control_plane
    install_packages busybox-static conntrack containerd curl dbus haproxy ipset iptables \
        openssh-client openssh-server procps runc sudo systemd
    install_conda cni cni-plugins
    install_go flannel flannel=flanneld install_conf=install-conf
    install_go flannel-cni flannel=flannel
    install_go coredns coredns=coredns
    install_go worker-proxy worker-proxy=worker-proxy
    install_k3s_programs
    build_images
}

install_all() { with_tools_locked install_cluster; }
