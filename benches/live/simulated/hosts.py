"""Plays every node's host. It reads the calls in the runner's scripts, and answers as a host would."""

import base64
import json
import shlex
import socketserver
import threading
from collections.abc import Callable
from datetime import datetime, timezone

from . import objects

FILE_IS_ABSENT = 64
COMMAND_NOT_FOUND = 127
LAST_LINE = "} </dev/null\n"
MANIFESTS = "/etc/kubernetes/manifests"
# A script's exit status and output.
Outcome = tuple[int, str]


class Host:
    def __init__(self, name: str, address: str, on_kubelet_start: Callable[[str], None]) -> None:
        self.name = name
        self._links = [{"ifname": "eth0", "addr_info": [{"local": address, "prefixlen": 16}]}]
        self._on_kubelet_start = on_kubelet_start
        self._kubelet_start = datetime.now(timezone.utc)
        self._rules = {"filter": [f"FLANNEL-FWD -s {objects.POD_RANGE} -j ACCEPT"], "nat": []}
        self._files = {"/etc/machine-id": name}
        if name == objects.CONTROL_PLANE:
            services = f"--service-cluster-ip-range={objects.SERVICE_RANGE}"
            pods = ["--allocate-node-cidrs=true", f"--cluster-cidr={objects.POD_RANGE}"]
            for component, flags in [("kube-apiserver", [services]), ("kube-controller-manager", [services, *pods])]:
                self._files[f"{MANIFESTS}/{component}.yaml"] = objects.static_pod(component, *flags)

    def call(self, words: list[str]) -> Outcome:
        match words:
            case ["read_file", path, _]:
                return (0, self._files[path]) if path in self._files else (FILE_IS_ABSENT, "")
            case ["replace_file", path, _, content]:
                self._files[path] = base64.b64decode(content).decode()
            case ["run_with_input", _, "command", "systemctl", "restart", "kubelet.service"]:
                self._kubelet_start = datetime.now(timezone.utc)
                self._on_kubelet_start(self.name)
            case ["run_with_input", changes, "command", "iptables-nft-restore", *_]:
                self._change_rules(changes)
            case ["command", *command] if (output := self._output_of(command)) is not None:
                return 0, output
            case _:
                return COMMAND_NOT_FOUND, ""
        return 0, ""

    def _change_rules(self, changes: str) -> None:
        rules = self._rules["filter"]
        for line in changes.splitlines():
            if line.startswith("*"):
                rules = self._rules[line[1:]]
            elif line.startswith("-I "):
                rules.insert(0, line.removeprefix("-I "))
            elif line.startswith("-D "):
                rules.remove(line.removeprefix("-D "))

    def _output_of(self, command: list[str]) -> str | None:
        match command:
            case ["iptables-nft-save"]:
                tables = (
                    [f"*{table}", *(f"-A {rule}" for rule in rules), "COMMIT"] for table, rules in self._rules.items()
                )
                return "".join(f"{line}\n" for table in tables for line in table)
            case ["systemctl", "show", *_]:
                return f"ActiveState=active\nExecMainStartTimestampMonotonic={self._kubelet_start.timestamp()}\n"
            case ["sh", "-c", _, *arguments]:
                by_script_name = {
                    "read-start-time": f"{self._kubelet_start:%a %Y-%m-%d %H:%M:%S.%f} UTC",
                    "read-static-pod": "observable\n",
                    "check-static-pod": "started\nhealthy\n",
                }
                # The other scripts list what this host does not have, such as a bridge.
                return by_script_name.get("".join(arguments[:1]), "")
            case ["ls", *_]:
                return ""
        fixed = {"id -u": "0", "ip -j addr": json.dumps(self._links), "iptables-legacy-save": ""}
        return "[]" if command[-1] == "route" else fixed.get(" ".join(command))


def _answer(host: Host, script: str) -> str:
    separator = script.split(maxsplit=1)[0].removeprefix("separator=")
    # The block of calls starts with the handling of the lock.
    words = shlex.split(script[script.index("\n{\n") :].removesuffix(f"print_separator\n{LAST_LINE}"))[2:]
    starts = [index for index, word in enumerate(words) if word == "report"]
    sections = [""]
    for start, end in zip(starts, [*starts[1:], len(words)], strict=True):
        status, output = host.call(words[start + 1 : end])
        sections += [output, f"{status} "]
    return f"\n{separator}\n".join([*sections, ""])


def serve(hosts: dict[str, Host]) -> list[str]:
    """Starts a server for the hosts. Returns the `exec` command by which the targets reach one."""

    class Handler(socketserver.StreamRequestHandler):
        def handle(self) -> None:
            host = hosts[self.rfile.readline().decode().strip()]
            lines: list[str] = []
            while LAST_LINE not in lines[-1:]:
                lines.append(self.rfile.readline().decode() or LAST_LINE)
            self.wfile.write(_answer(host, "".join(lines)).encode())

    socketserver.ThreadingTCPServer.request_queue_size = 128
    server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    forward = f'exec 3<>/dev/tcp/127.0.0.1/{server.server_address[1]}; echo "$0" >&3; cat >&3; exec cat <&3'
    return ["bash", "-c", forward, "{name}"]
