"""A small client of the lab's API server."""

import http.client
import json
import ssl
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Json = dict[str, Any]
NOT_FOUND = 404
CONFLICT = 409


class Api:
    """Sends the administrator's requests. Each thread has its own connection."""

    def __init__(self, kubeconfig: Path) -> None:
        self._server = json.loads(kubeconfig.read_text())["clusters"][0]["cluster"]["server"].removeprefix("https://")
        self._tls = ssl.create_default_context(cafile=kubeconfig.with_name("ca.crt"))
        self._tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
        self._tls.load_cert_chain(kubeconfig.with_name("admin.crt"), kubeconfig.with_name("admin.key"))
        self._threads = threading.local()

    def send(self, method: str, path: str, body: Json | None = None) -> bytes:
        """Returns the answer. It is no error if the object has just been deleted or replaced."""
        if not hasattr(self._threads, "connection"):
            self._threads.connection = http.client.HTTPSConnection(self._server, context=self._tls)
        connection: http.client.HTTPSConnection = self._threads.connection
        content_type = "application/merge-patch+json" if method == "PATCH" else "application/json"
        text = None if body is None else json.dumps(body)
        try:
            connection.request(method, path, text, {"Content-Type": content_type})
            answer = connection.getresponse()
        except OSError:
            # The server closes a connection that has been idle.
            connection.close()
            connection.request(method, path, text, {"Content-Type": content_type})
            answer = connection.getresponse()
        content = answer.read()
        if answer.status >= http.client.BAD_REQUEST and answer.status not in (NOT_FOUND, CONFLICT):
            raise RuntimeError(f"{method} {path}: {content!r}")
        return content

    def get(self, path: str) -> Json:
        found: Json = json.loads(self.send("GET", path))
        return found

    def watch(self, path: str) -> Iterator[Json]:
        """Yields each object that exists, and then each one that changes, for ever."""
        while True:
            connection = http.client.HTTPSConnection(self._server, context=self._tls)
            connection.request("GET", f"{path}?watch=true")
            for line in connection.getresponse():
                event = json.loads(line)
                if event["type"] in ("ADDED", "MODIFIED"):
                    yield event["object"]
