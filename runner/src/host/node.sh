# shellcheck shell=sh disable=SC2154
# What runs on a node. The runner sets $mark and $lock ahead of this, and adds its calls after it.
export LC_ALL=C PATH="$PATH:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
# A change is seen through even if whoever asked for it has gone.
trap : HUP INT TERM PIPE

# A process's id and start time, which no later process shares.
stamp() {
    { read -r stat <"/proc/$1/stat"; } 2>/dev/null || return
    # shellcheck disable=SC2086 # one word for each field
    set -- "$1" ${stat##*) }
    echo "$1:${21}"
}

# Leaves while a change that an earlier run began is still going on.
idle() {
    holder=$(readlink "$lock") || return 0
    [ "$holder" = "$(stamp "${holder%%:*}")" ] || return 0
    echo "a command of an earlier run is still going, as process ${holder%%:*}" >&2
    exit 75
}

hold() {
    idle
    rm -f "$lock" && ln -s "$(stamp $$)" "$lock" || exit 75
    trap 'rm -f "$lock"' EXIT
}

# Prints a command's output, and then its status and errors, each after the mark.
item() {
    printf '\n%s\n' "$mark"
    {
        errors=$("$@" 2>&1 >&3 3>&-)
        status=$?
    } 3>&1
    printf '\n%s\n%s %s' "$mark" "$status" "$errors"
}

end() { printf '\n%s\n' "$mark"; }

# show PATH LIMIT. Status 64 says that the file is absent, which only a folder that can be searched proves.
show() {
    if [ -e "$1" ]; then
        [ -f "$1" ] || { echo "it is not a regular file" >&2 && return 1; }
        head -c "$2" "$1"
        return
    fi
    folder=$1
    until [ -e "$folder" ]; do folder=$(dirname "$folder"); done
    [ -x "$folder" ] || [ ! -d "$folder" ] || { echo "$folder cannot be searched" >&2 && return 1; }
    return 64
}

# run INPUT COMMAND... The output goes with the errors, so that a lost connection sends the command no SIGPIPE.
run() {
    input=$1
    shift
    printf %s "$input" | "$@" >&2
}

# replace PATH SHA256 BASE64. Status 65 says that the file no longer has that sum.
replace() {
    file=$(readlink -f "$1") || return
    folder=$(dirname "$file")
    # A kubelet reads whatever appears in its static-pod folder, which may have any name. So the draft goes in
    # the folder above, unless that is on another mount, as a link shows. A kubelet ignores names with a dot first.
    draft=$(dirname "$folder")/.kuberefit-draft
    rm -f "$draft" "$folder/.kuberefit-draft" 2>/dev/null
    if ln "$file" "$draft" 2>/dev/null; then rm "$draft" || return; else draft=$folder/.kuberefit-draft; fi
    # The copy brings the owner, mode, ACL and security label.
    cp -a "$file" "$draft" && printf %s "$3" | base64 -d >"$draft" && sync "$draft" && swap "$2"
    status=$?
    rm -f "$draft"
    return "$status"
}

# unchanged PATH SHA256
unchanged() {
    sum=$(sha256sum <"$1") || return
    [ "${sum%% *}" = "$2" ] || return 65
}

swap() { unchanged "$file" "$1" && mv -f "$draft" "$file" && sync "$folder"; }

# add PATH BASE64. Status 65 says that the file has come to be.
add() {
    folder=$(dirname "$1")
    draft=$folder/.kuberefit-draft
    umask 022
    mkdir -p "$folder" && rm -f "$draft" || return
    # Unlike a rename, a link never takes another file's place.
    printf %s "$2" | base64 -d >"$draft" && sync "$draft" && ln -T "$draft" "$1"
    status=$?
    rm -f "$draft"
    [ "$status" = 0 ] || [ ! -e "$1" ] || return 65
    [ "$status" = 0 ] && sync "$folder"
}

# remove PATH SHA256
remove() { unchanged "$1" "$2" && rm -f "$1" && sync "$(dirname "$1")"; }
