import json
import signal
import socket
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
import zmq

from smearscope.errors import DeviceError, InputError, QuestionError, RefusedError, SmearscopeError
from smearscope.scans.folder import read_manifest
from smearscope.scope.daemon.access import read_client_config
from smearscope.scope.daemon.client import Client
from testkit.rigs import HEAVY, faults, rig_table, slide, write_rig

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs signals")


@pytest.fixture
def daemon(cli, tmp_path):
    @contextmanager
    def running(*changes, options=()):
        rig = write_rig(tmp_path / "rig.toml", rig_table(HEAVY, *changes))
        with cli("daemon", "--rig", rig, "--data", "data", *options, wait=False) as process:
            try:
                assert "Listening on tcp://127.0.0.1:" in process.stderr.readline()
                with Client(tmp_path / "data") as client:
                    yield client, process
            finally:
                process.kill()

    return running


def until(client, test):
    while not test(status := client.status()):
        assert status.state != "idle", status
        time.sleep(0.01)
    return status


def test_a_scan_is_driven_watched_and_undisturbed(daemon, cli, tmp_path):
    with daemon() as (client, _):
        events, frames = client.events(), client.frames()
        next(events)
        never_read = client.frames(), client.events()
        client.start("0042")
        with pytest.raises(RefusedError, match="busy"):
            client.move(20000, 10000)
        oil = client.wait().prompt
        with pytest.raises(RefusedError, match="no longer open"):
            client.answer(oil.model_copy(update={"prompt_id": "old"}))
        client.pause()
        assert client.answer(oil).state == "paused"
        time.sleep(0.3)
        assert (client.status().step, oil.kind) == ("Loading", "oil")
        client.resume()

        rude = client._connect(zmq.DEALER, client._client_config.commands)
        nonsense = b"", b"\xff", b"[" * 100_000, b'{"command":"move"}', b'{"command":"eval"}'
        for text in nonsense:
            rude.send_multipart([b"", text])
            assert json.loads(rude.recv_multipart()[1])["kind"] == "input"
        for text in [b'{"command":"status"}'] * 100 + [b"x" * 3_000_000]:
            rude.send_multipart([b"", text])
        with socket.create_connection(
            ("127.0.0.1", int(client._client_config.events.split(":")[2]))
        ) as raw:
            raw.sendall(b"GET / HTTP/1.0\r\n\r\n" * 10)

        prompts = []
        status = client.wait(prompts.append)
        assert (status.result["grade"], status.error, prompts[0].kind) == ("3+", None, "wipe")
        result = next(body for topic, body in events if topic == "result")
        assert (result["slide_id"], len(result["fields"]) > 20) == ("0042", True)
        header, pixels = next(frames)
        assert (header.frame_px, pixels.shape, len(never_read)) == ((640, 448), (448, 640, 3), 2)

        client.move(19000, 9400)
        assert client.focus(1900).position_um == (19000, 9400, 1900)
        header, pixels = client.snap()
        assert (header.x_um, pixels.mean() > 50) == (19000, True)
        with pytest.raises(InputError, match="reaches only"):
            client.focus(2101)
        with pytest.raises(InputError, match="slide ID"):
            client.start("a\nb")
        second = cli("scan", "--rig", "simulated", "--slide-id", "A", "--data", "data")
        assert (second.returncode, "Another Smearscope process" in second.stderr) == (1, True)
    assert result["scan_id"] in (tmp_path / "data" / "logs" / "daemon.log").read_text()


def test_only_a_client_with_the_key_is_heard(daemon, tmp_path):
    with daemon() as (client, _), zmq.Context() as context:
        client_config, (public, secret) = read_client_config(tmp_path / "data"), zmq.curve_keypair()
        strangers = []
        for kind, endpoint in [
            (zmq.DEALER, client_config.commands),
            (zmq.SUB, client_config.events),
        ]:
            for with_curve in (False, True):
                strangers.append(stranger := context.socket(kind))
                stranger.linger = 0
                if with_curve:
                    stranger.curve_publickey, stranger.curve_secretkey = public, secret
                    stranger.curve_serverkey = client_config.server_public.encode()
                stranger.connect(endpoint)
                if kind == zmq.SUB:
                    stranger.subscribe(b"")
                else:
                    stranger.send_multipart([b"", b'{"command":"start","slide_id":"A"}'])
        time.sleep(1.3)
        assert [stranger.poll(0) for stranger in strangers] == [0] * 4
        assert client.status().job_id is None
        context.destroy()
    assert sys.platform == "win32" or (tmp_path / "data" / "daemon").stat().st_mode & 0o077 == 0


@posix_only
def test_sigterm_stores_the_scan_and_sigkill_marks_it_failed(daemon, cli, tmp_path):
    for slide_id, number in (("A", signal.SIGKILL), ("B", signal.SIGTERM)):
        with daemon(options=["--yes"]) as (client, process):
            assert client.status().wipe_owed == (slide_id == "B")
            client.start(slide_id, fields=300)
            until(client, lambda status: status.step == "Reading fields" and status.done > 2)
            process.send_signal(number)
            process.wait(60)
    assert process.returncode == 0
    assert "Parked" in (tmp_path / "data" / "logs" / "daemon.log").read_text()
    listed = json.loads(cli("results", "--data", "data", "--json").stdout)
    assert [(each["slide_id"], each["status"]) for each in listed] == [
        ("B", "cancelled"),
        ("A", "failed"),
    ]
    assert not list(tmp_path.glob("data/scans/*.*"))
    killed = read_manifest(folder := Path(listed[1]["folder"])).findings
    assert killed.afb_count > 0 and "cut short" in killed.reason
    assert (folder / killed.fields[0].image).exists() and (folder / killed.objects[0].crop).exists()
    with Client(tmp_path / "data", 0.1) as client, pytest.raises(SmearscopeError, match="Nothing"):
        client.status()


def test_a_batch_can_be_cancelled_and_a_fault_leaves_the_daemon_usable(daemon, tmp_path):
    (tmp_path / "w.csv").write_text("slide_id\nA\nB\n")
    with daemon(faults(dropped_frames=[1, 2, 3])) as (client, _):
        with pytest.raises(DeviceError, match="no frame"):
            client.snap()
        assert client.batch(tmp_path / "w.csv").slides_total == 2
        assert client.wait().prompt.kind == "wipe"
        client.cancel()
        status = until(client, lambda status: status.state == "idle")
        assert (status.slides_done, "not confirmed" in status.error) == (1, True)
        client.batch(tmp_path / "w.csv")
        status = client.wait(lambda prompt: None)
        assert (status.slides_done, status.result["slide_id"], status.error) == (2, "B", None)


def test_a_wipe_is_owed_until_it_is_confirmed_and_a_late_cancel_spares_the_next_scan(daemon):
    with daemon() as (client, _):
        first = client.start("A", fields=300)
        client.answer(client.wait().prompt)
        until(client, lambda status: status.step == "Reading fields" and status.done > 2)
        client.cancel()
        assert client.wait().result["status"] == "cancelled"
    with daemon() as (client, _):
        with pytest.raises(QuestionError, match="Oil was put on a"):
            client.start("a", ask_about_oil=True)
        client.start("B", fields=1)
        with pytest.raises(RefusedError, match="another has begun"):
            client.ask("cancel", job_id=first.job_id)
        prompts = []
        assert not client.wait(prompts.append).wipe_owed
    assert [each.kind for each in prompts] == ["wipe", "oil", "wipe"]


def test_reading_more_checks_which_slide_is_loaded(daemon):
    def read(slide_id, continues=None, **options):
        order, prompts = {"started_by": "reviewer", "continues": continues}, []
        client.start(slide_id, fields=2, order=order, **options)
        return client.wait(prompts.append).result, [each.kind for each in prompts]

    with daemon(slide(afb_per_field=0), options=["--yes"]) as (client, _):
        first, _ = read("A", sample="3+")
        second, prompts = read("A", first["scan_id"])
        assert (second["afb_count"] > 10, prompts) == (True, [])
        read("B")
        third, prompts = read("A", second["scan_id"])
        assert (third["afb_count"] > 10, prompts) == (True, ["slide"])


def test_the_daemon_itself_keeps_the_token_and_the_glass_safe(daemon):
    def grant(new, token=None):
        client.ask("grant", token=token, new_token=new, holder="Ann", slide_id="C", oiled=True)

    def steer(token, **how):
        client.ask("steer", token=token, how=how)

    first, second = "1" * 16, "2" * 16
    with daemon(options=["--yes"]) as (client, _):
        client.start("0042")
        client.pause()
        with pytest.raises(RefusedError, match="busy"):
            grant(first)
        client.cancel()
        client.wait()
        with pytest.raises(RefusedError, match="needs a consultation"):
            steer(None, action="centre")
        grant(first)
        assert client.wait().error is None
        grant(second, first)
        for attempt in (
            lambda: steer(first, action="centre"),
            lambda: grant(first),
            lambda: client.move(20000, 10000),
            lambda: client.focus(2000),
            lambda: client.start("0043"),
            client.park,
            client.cancel,
        ):
            with pytest.raises(RefusedError, match="Ann has control"):
                attempt()
        with pytest.raises(RefusedError, match="slide is oiled"):
            steer(second, action="objective", objective="pilot")
        steer(second, action="focus", by=20)
        steer(second, action="focus", by=20)
        with pytest.raises(RefusedError, match="no nearer"):
            steer(second, action="focus", by=20)
        steer(second, action="lamp", by=0)
        assert client.latest()[1].max() < 30
        assert client.release().controller is None
        with pytest.raises(RefusedError, match="no longer"):
            steer(second, action="centre")
        assert client.move(20000, 10000).position_um[2] == pytest.approx(1000, abs=1)
