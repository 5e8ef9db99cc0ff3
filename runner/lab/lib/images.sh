# shellcheck shell=bash
# Container images, each of one layer.

# add_libraries ROOT FILE...: copy the shared libraries that the files load.
add_libraries() {
    local root=$1
    shift
    { ldd "$@" 2>/dev/null || true; } | awk '/^\t/' | { grep -o '/[^ ]*' || true; } |
        sort -u | xargs -r cp -L --parents -t "$root"
}

# add_program ROOT FILE [PATH_IN_IMAGE]
add_program() {
    install -D "$2" "$1${3:-/usr/local/bin/${2##*/}}"
    # ldd calls some programs static, yet they need the loader.
    add_libraries "$1" "$2" /usr/bin/true
}

add_iptables() {
    local root=$1 name extensions=(/usr/lib/*/xtables)
    cp -dR --parents -t "$root" /usr/sbin/xtables-nft-multi "${extensions[@]}" /etc/protocols
    add_libraries "$root" /usr/sbin/xtables-nft-multi "${extensions[0]}"/*.so
    for name in ip{,6}tables{,-nft}{,-save,-restore}; do
        ln -s xtables-nft-multi "$root/usr/sbin/$name"
    done
}

# fill_image ROOT CONTENT...: busybox, and for each content a program (FILE or FILE=PATH_IN_IMAGE),
# an empty folder that anyone may write (PATH/), or Debian's iptables ("iptables").
fill_image() {
    local root=$1 applet content
    mkdir -p "$root"/{bin,etc,run,tmp,var}
    ln -s ../run "$root/var/run"
    cp /bin/busybox "$root/bin/"
    for applet in $(busybox --list); do
        [[ $applet == busybox ]] || ln -s busybox "$root/bin/$applet"
    done
    for content in "${@:2}"; do
        case $content in
        iptables) add_iptables "$root" ;;
        */) install -d -m 777 "$root$content" ;;
        *=*) add_program "$root" "${content%=*}" "${content##*=}" ;;
        *) add_program "$root" "$content" ;;
        esac
    done
    chmod -R a+rX "$root"
}

# build_image ARCHIVE NAMES CONFIG_JSON CONTENT...: NAMES are separated by spaces. An archive that is there is kept.
build_image() {
    local archive=$1 names=$2 config=$3 stage=$1.stage digest
    [[ ! -e $archive ]] || return 0
    rm -rf "$stage"
    fill_image "$stage/root" "${@:4}"
    tar -C "$stage/root" -cf "$stage/layer.tar" .
    digest=$(openssl dgst -sha256 -r "$stage/layer.tar")
    jq -n --arg arch "$(dpkg --print-architecture)" --arg layer "sha256:${digest%% *}" \
        --arg path "PATH=$HOST_PATH:/bin" --argjson config "$config" \
        '{architecture: $arch, os: "linux", rootfs: {type: "layers", diff_ids: [$layer]},
          config: ({Env: [$path]} + $config)}' >"$stage/config.json"
    jq -n --arg names "$names" \
        '[{Config: "config.json", RepoTags: ($names | split(" ")), Layers: ["layer.tar"]}]' >"$stage/manifest.json"
    tar -C "$stage" -cf "$stage/image.tar" manifest.json config.json layer.tar
    mv "$stage/image.tar" "$archive"
    rm -rf "$stage"
}

# The folder of the images for this version of Kubernetes and of the Go programs.
images_folder() { echo "$LAB_TOOLS/images-$KUBE_VERSION-$(go_fingerprint)"; }

build_images() {
    local images go name
    images=$(images_folder) go=$(go_programs)
    mkdir -p "$images"
    build_image "$images/pause.tar" "$REPO/pause:3.10.1" '{"Entrypoint": ["sleep", "2147483647"]}'
    # The second name is that of the probes' default image.
    build_image "$images/busybox.tar" "$REPO/busybox:1 busybox:1.37" '{}'
    build_image "$images/labnet.tar" "$REPO/labnet:1" '{}' "$BIN/kubectl" iptables
    build_image "$images/kube-proxy.tar" "$REPO/kube-proxy:v$KUBE_VERSION" '{}' "$BIN/kube-proxy" iptables
    build_image "$images/coredns.tar" "$REPO/coredns:$(coredns_tag)" '{"Entrypoint": ["coredns"]}' "$go/coredns"
    build_image "$images/etcd.tar" "$REPO/etcd:$(etcd_version)" '{}' "$go/etcd" "$go/etcdctl"
    build_image "$images/flannel.tar" "$REPO/flannel:1" '{}' iptables \
        "$go/flanneld=/opt/bin/flanneld" "$go/install-conf=/opt/bin/install-conf" "$go/flannel=/flannel"
    for name in kube-{apiserver,controller-manager,scheduler}; do
        build_image "$images/$name.tar" "$REPO/$name:v$KUBE_VERSION" '{}' "$BIN/$name"
    done
}

# import_images HOST NAME...
import_images() {
    local name images
    images=$(images_folder)
    for name in "${@:2}"; do import_archive "$1" "$images/$name.tar"; done
}

import_archive() { on_host "$1" ctr -n k8s.io images import - <"$2" >/dev/null; }
