"""Calls that wait for a server, which here is one that never answers."""

import asyncio
import contextlib
import json
import multiprocessing
import signal
import socket
import sys
import threading

import pytest

import kuberefit

TAINT = {"kind": "EditTaints", "nodes": "birch", "taints": "a:NoSchedule"}


@pytest.fixture
def server():
    with socket.create_server(("127.0.0.1", 0)) as listening:
        yield listening


@pytest.fixture
def cluster(server, tmp_path):
    config = {
        "current-context": "c",
        "contexts": [{"name": "c", "context": {"cluster": "c"}}],
        "clusters": [{"name": "c", "cluster": {"server": f"http://127.0.0.1:{server.getsockname()[1]}"}}],
    }
    (tmp_path / "config").write_text(json.dumps(config))
    return kuberefit.Cluster({"kubeconfig": tmp_path / "config"})


def interrupted(server, call, until):
    """Presses Ctrl-C from another thread, which can run only if the call has released the GIL."""
    ended, presses = threading.Event(), []

    def press():
        with server.accept()[0]:
            while len(presses) < until and not ended.wait(0.5):
                presses.append(signal.pthread_kill(threading.main_thread().ident, signal.SIGINT))
            ended.wait(30)

    thread = threading.Thread(target=press)
    thread.start()
    with pytest.raises(KeyboardInterrupt):
        call()
    ended.set()
    thread.join()
    return len(presses)


def test_ctrl_c_ends_a_capture(server, cluster):
    assert interrupted(server, lambda: cluster.capture(TAINT), until=1) == 1


def test_a_second_ctrl_c_does_not_wait_and_the_journal_is_free_again(server, cluster, snapshot, tmp_path):
    plan, journal = kuberefit.plan(snapshot, TAINT), tmp_path / "journal"
    assert interrupted(server, lambda: cluster.apply(plan, journal), until=2) == 2
    assert kuberefit.status(plan, journal)["stage"] == "notStarted"
    with pytest.raises(kuberefit.InputError) as raised:
        cluster.apply(plan, journal, skip="nothing")
    assert raised.value.code == "option-invalid"


def test_wrong_options_and_targets_are_refused_before_anything_is_contacted(cluster, snapshot, tmp_path):
    plan = kuberefit.plan(snapshot, TAINT)
    for options in ({"until": 7}, {"timeout_seconds": -1}):
        with pytest.raises(kuberefit.InputError) as raised:
            cluster.apply(plan, tmp_path / "journal", **options)
        assert raised.value.code == "option-invalid"
    with pytest.raises(kuberefit.InputError, match=r'^unknown field "node"'):
        kuberefit.Cluster({"node": {}})


def answer(server, status):
    """Answers every request so, from another thread, until the server is closed."""

    def serve():
        with contextlib.suppress(OSError):
            while True:
                with server.accept()[0] as connection:
                    connection.recv(65536)
                    connection.sendall(
                        f"HTTP/1.1 {status} X\r\nContent-Length: 0\r\nConnection: close\r\n\r\n".encode()
                    )

    threading.Thread(target=serve, daemon=True).start()


def test_a_callback_may_call_the_library_but_may_not_be_async(server, cluster, snapshot, tmp_path):
    answer(server, 401)
    plan, journal, stages = kuberefit.plan(snapshot, TAINT), tmp_path / "journal", []
    with pytest.raises(kuberefit.ClusterError, match="rejects these credentials"):
        cluster.apply(plan, journal, on_event=lambda _: stages.append(kuberefit.status(plan, journal)["stage"]))
    assert stages == ["notStarted"]
    with pytest.warns(RuntimeWarning), pytest.raises(TypeError, match="cannot be async"):
        cluster.check(plan, on_event=lambda _: asyncio.sleep(0))


def capture_code(cluster):
    try:
        cluster.capture(TAINT)
    except kuberefit.Error as error:
        return error.code


def test_a_cluster_works_in_a_forked_child(server, cluster):
    answer(server, 401)
    assert capture_code(cluster) == "forbidden"
    child = multiprocessing.get_context("fork").Process(target=lambda: sys.exit(capture_code(cluster) != "forbidden"))
    child.start()
    child.join(30)
    child.kill()
    assert child.exitcode == 0


def test_a_panic_during_a_run_is_an_ordinary_error(cluster, snapshot):
    with pytest.raises(kuberefit.InternalError, match="cannot dance"):
        cluster._run("dance", kuberefit.plan(snapshot, TAINT), "", None, (), None)
