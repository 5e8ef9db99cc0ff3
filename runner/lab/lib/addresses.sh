# shellcheck shell=bash
# The hosts' addresses. Each host starts with its first address, and can be given a second one.

second_address() { echo "${HOST_IP[$1]%.*}.$((${HOST_IP[$1]##*.} + 100))"; }

# Adds the addresses that the host should have, and deletes its other ones.
apply_addresses() {
    local host=$1 pid address wanted
    pid=$(live_pid "$CLUSTER/$host/init.pid")
    read -ra wanted <"$CLUSTER/$host/addresses"
    # Otherwise the kernel would delete the second address along with the first.
    nsenter -t "$pid" -n sysctl -qw net.ipv4.conf.eth0.promote_secondaries=1
    for address in "${wanted[@]}"; do
        nsenter -t "$pid" -n ip address replace "$address/24" dev eth0
    done
    for address in "${HOST_IP[$host]}" "$(second_address "$host")"; do
        if [[ " ${wanted[*]} " != *" $address "* && -n $(nsenter -t "$pid" -n ip address show to "$address") ]]; then
            nsenter -t "$pid" -n ip address delete "$address/24" dev eth0
        fi
    done
    write_ssh_config
}

# set_addresses HOST first|second|both
set_addresses() {
    local host=$1 addresses
    known_host "$host"
    alive "$CLUSTER/$host/init.pid" || die "host $host is not up"
    case $2 in
    first) addresses=${HOST_IP[$host]} ;;
    second) addresses=$(second_address "$host") ;;
    both) addresses="${HOST_IP[$host]} $(second_address "$host")" ;;
    *) die "choose first, second or both" ;;
    esac
    echo "$addresses" >"$CLUSTER/$host/addresses"
    apply_addresses "$host"
}

# A host's name leads to the first of the addresses that it has now.
write_ssh_config() {
    local host address
    {
        for host in "${HOSTS[@]}"; do
            [[ -e $CLUSTER/$host/addresses ]] || continue
            read -r address _ <"$CLUSTER/$host/addresses"
            printf 'Host %s\n  HostName %s\n' "$host" "$address"
        done
        cat <<EOF
Host *
  User ubuntu
  IdentityFile "$CLUSTER/ssh_key"
  IdentitiesOnly yes
  UserKnownHostsFile "$CLUSTER/known_hosts"
  BatchMode yes
  KexAlgorithms curve25519-sha256
EOF
    } >"$CLUSTER/ssh_config"
}
