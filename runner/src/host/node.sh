# shellcheck shell=sh disable=SC2154
# The functions that run on a node. The runner sets $separator and $lock before this text, and adds
# its calls after it.
export LC_ALL=C PATH="$PATH:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/opt/bin:/snap/bin"
# Finish a change even if the connection is lost or the runner is killed.
trap : HUP INT TERM PIPE

# process_identity PID
# Prints the process's id and start time. A later process may reuse the id, but not both.
process_identity() {
    { read -r stat <"/proc/$1/stat"; } 2>/dev/null || return
    # shellcheck disable=SC2086 # Each field after the program's name becomes one argument.
    set -- "$1" ${stat##*) }
    echo "$1:${21}"
}

# Exits if a change that an earlier run started is still in progress. The lock is a symlink whose
# target is the identity of the process that holds it. The status 75 is EX_TEMPFAIL. The runner sees
# that the script ended early, and retries.
exit_if_locked() {
    holder=$(readlink "$lock") || return 0
    holder_pid=${holder%%:*}
    [ "$holder" = "$(process_identity "$holder_pid")" ] || return 0
    echo "a command from an earlier run is still running, as process $holder_pid" >&2
    exit 75
}

take_lock() {
    exit_if_locked
    rm -f "$lock" || exit 75
    ln -s "$(process_identity $$)" "$lock" || exit 75
    trap 'rm -f "$lock"' EXIT
}

print_separator() {
    printf '\n%s\n' "$separator"
}

# report COMMAND...
# Prints a separator, the command's output, another separator, and its exit status and errors.
report() {
    print_separator
    {
        errors=$("$@" 2>&1 >&3 3>&-)
        status=$?
    } 3>&1
    print_separator
    printf '%s %s' "$status" "$errors"
}

# read_file PATH MAX_BYTES
# Returns 64 if the file does not exist.
read_file() {
    if [ -e "$1" ]; then
        if [ ! -f "$1" ]; then
            echo "it is not a regular file" >&2
            return 1
        fi
        head -c "$2" "$1"
        return
    fi
    # The file is known to be absent only if its nearest existing ancestor can be searched.
    ancestor=$1
    until [ -e "$ancestor" ]; do
        ancestor=$(dirname "$ancestor")
    done
    if [ -d "$ancestor" ] && [ ! -x "$ancestor" ]; then
        echo "permission to search the folder $ancestor is denied" >&2
        return 1
    fi
    return 64
}

# run_with_input INPUT COMMAND...
# The output is collected with the errors, so a lost connection sends the command no SIGPIPE.
run_with_input() {
    input=$1
    shift
    printf %s "$input" | "$@" >&2
}

# check_sha256 PATH SHA256
# Returns 65 if the file has another checksum.
check_sha256() {
    sum=$(sha256sum <"$1") || return
    [ "${sum%% *}" = "$2" ] || return 65
}

# write_base64 PATH BASE64
write_base64() {
    printf %s "$2" | base64 -d >"$1" && sync "$1"
}

# replace_file PATH SHA256 BASE64
# Returns 65 if the file no longer has that checksum.
replace_file() {
    file=$(readlink -f "$1") || return
    folder=$(dirname "$file")
    # A kubelet reads whatever appears in its static pod folder, and that folder may have any name.
    # So the temporary file goes in the folder above. A rename is atomic only within one mount,
    # which a hard link tests. If the link fails, the temporary file goes beside the file instead.
    # A kubelet ignores names that start with a dot.
    temp_file=$(dirname "$folder")/.kuberefit-draft
    rm -f "$temp_file" "$folder/.kuberefit-draft" 2>/dev/null
    if ln "$file" "$temp_file" 2>/dev/null; then
        rm "$temp_file" || return
    else
        temp_file=$folder/.kuberefit-draft
    fi
    # Starting from a copy preserves the owner, mode, ACL and security label.
    cp -a "$file" "$temp_file" &&
        write_base64 "$temp_file" "$3" &&
        check_sha256 "$file" "$2" &&
        mv -f "$temp_file" "$file" &&
        sync "$folder"
    status=$?
    rm -f "$temp_file"
    return "$status"
}

# create_file PATH BASE64
# Returns 65 if the file already exists.
create_file() {
    folder=$(dirname "$1")
    temp_file=$folder/.kuberefit-draft
    umask 022
    mkdir -p "$folder" || return
    rm -f "$temp_file" || return
    # Unlike a rename, a hard link never replaces an existing file.
    write_base64 "$temp_file" "$2" && ln -T "$temp_file" "$1"
    status=$?
    rm -f "$temp_file"
    if [ "$status" = 0 ]; then
        sync "$folder"
    elif [ -e "$1" ]; then
        return 65
    else
        return 1
    fi
}

# remove_file PATH SHA256
# Returns 65 if the file no longer has that checksum.
remove_file() {
    check_sha256 "$1" "$2" && rm -f "$1" && sync "$(dirname "$1")"
}
