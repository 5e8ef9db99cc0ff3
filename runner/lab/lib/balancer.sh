# shellcheck shell=bash
# HAProxy on the switch, in front of every address at which an API server may run.

readonly BALANCER=$SWITCH_IP:6443

# start_balancer HOST...
start_balancer() {
    local host
    {
        cat <<EOF
global
  maxconn 400
  nbthread 1
defaults
  mode tcp
  retries 3
  option redispatch 1
  timeout connect 1s
  timeout client 1h
  timeout server 1h
listen api
  bind $BALANCER
  balance roundrobin
  option httpchk GET /readyz
  default-server check check-ssl verify none inter 1s fall 2 rise 2 on-marked-down shutdown-sessions
EOF
        for host; do
            echo "  server $host ${HOST_IP[$host]}:6443"
            echo "  server $host-second $(second_address "$host"):6443"
        done
    } >"$CLUSTER/haproxy.cfg"
    daemon "$CLUSTER/balancer" nsenter -t "$(live_pid "$CLUSTER/switch.pid")" -n haproxy -db -f "$CLUSTER/haproxy.cfg"
}
