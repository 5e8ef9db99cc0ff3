# shellcheck shell=bash
# Packages, binaries and container images.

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

install_binaries() {
    local stamp=$LAB_TOOLS/env/lab-$KUBE_VERSION-$ETCD_VERSION-$COREDNS_VERSION
    [[ ! -e $stamp ]] || return 0
    command -v micromamba >/dev/null || die "micromamba is needed"
    say "installing Kubernetes $KUBE_VERSION"
    micromamba create -qy -p "$LAB_TOOLS/env" -c conda-forge \
        kubernetes-{server,node,client}="$KUBE_VERSION" \
        etcd="$ETCD_VERSION" coredns="$COREDNS_VERSION" cni-plugins >/dev/null
    touch "$stamp"
}

install_helm() {
    [[ -x $LAB_TOOLS/helm/bin/helm ]] ||
        micromamba create -qy -p "$LAB_TOOLS/helm" -c conda-forge kubernetes-helm >/dev/null
}

# add_libraries ROOT FILE...: copy the shared libraries that the files load.
add_libraries() {
    local root=$1
    shift
    { ldd "$@" 2>/dev/null || true; } | awk '/^\t/' | { grep -o '/[^ ]*' || true; } |
        sort -u | xargs -r cp -L --parents -t "$root"
}

# build_image NAME TAG ENTRYPOINT_JSON [PROGRAM...]: write a one-layer image
# archive holding busybox and the programs. "iptables" means Debian's.
build_image() {
    local name=$1 tag=$2 entrypoint=$3 program applet digest extensions
    local archive=$LAB_TOOLS/images/$1-$2.tar stage=$LAB_TOOLS/images/stage
    local root=$stage/root
    shift 3
    [[ ! -e $archive ]] || return 0
    rm -rf "$stage"
    mkdir -p "$root"/{bin,etc,run,tmp,usr/local/bin}
    cp /bin/busybox "$root/bin/"
    for applet in $(busybox --list); do
        [[ $applet == busybox ]] || ln -s busybox "$root/bin/$applet"
    done
    for program; do
        if [[ $program == iptables ]]; then
            extensions=(/usr/lib/*/xtables)
            cp -dR --parents -t "$root" /usr/sbin/xtables-nft-multi "${extensions[@]}" /etc/protocols
            add_libraries "$root" /usr/sbin/xtables-nft-multi "${extensions[0]}"/*.so
            for applet in ip{,6}tables{,-save,-restore}; do
                ln -s xtables-nft-multi "$root/usr/sbin/$applet"
            done
        else
            cp "$BIN/$program" "$root/usr/local/bin/"
            # ldd calls some of these static, yet they need the loader.
            add_libraries "$root" "$BIN/$program" /usr/bin/true
        fi
    done
    chmod -R a+rX "$root"
    tar -C "$root" -cf "$stage/layer.tar" .
    digest=$(openssl dgst -sha256 -r "$stage/layer.tar")
    jq -n --arg arch "$(dpkg --print-architecture)" --arg layer "sha256:${digest%% *}" \
        --arg path "PATH=$HOST_PATH:/bin" --argjson entrypoint "$entrypoint" \
        '{architecture: $arch, os: "linux", rootfs: {type: "layers", diff_ids: [$layer]},
          config: {Env: [$path], Entrypoint: $entrypoint}}' >"$stage/config.json"
    jq -n --arg ref "$REPO/$name:$tag" \
        '[{Config: "config.json", RepoTags: [$ref], Layers: ["layer.tar"]}]' >"$stage/manifest.json"
    tar -C "$stage" -cf "$stage/image.tar" manifest.json config.json layer.tar
    mv "$stage/image.tar" "$archive"
    rm -rf "$stage"
}

install_all() {
    local name
    install_packages busybox-static conntrack containerd curl iproute2 iptables jq \
        openssh-client openssh-server openssl procps runc tini
    install_binaries
    build_image pause 3.10.1 '["sleep", "2147483647"]'
    build_image busybox 1 '[]'
    build_image labnet 1 '[]' kubectl iptables
    build_image kube-proxy "v$KUBE_VERSION" '[]' kube-proxy iptables
    build_image coredns "v$COREDNS_VERSION" '["coredns"]' coredns
    build_image etcd "$ETCD_VERSION" '[]' etcd etcdctl
    for name in kube-{apiserver,controller-manager,scheduler}; do
        build_image "$name" "v$KUBE_VERSION" '[]' "$name"
    done
}
