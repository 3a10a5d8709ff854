"""Daemons with data folders of their own, joined to one station over a link that can be cut."""

import re
import shutil
import socket
import threading
import time
import uuid
from contextlib import ExitStack, contextmanager, suppress

import httpx
import pytest

from smearscope.lab.backup.backups import back_up
from smearscope.scans.checksums import Checksum, scan_files, write_checksums
from smearscope.scans.folder import finished_scans, read_manifest
from smearscope.scope.daemon.client import Client
from smearscope.scope.uplink.delivery import Outbox
from testkit.rigs import BRIEF, SMALL, rig_table, slide, write_rig
from testkit.scans import make_scan
from testkit.station import Slide


class Cable:
    """Forwards to a port on this computer. Cut, it drops every connection and refuses new ones."""

    def __init__(self):
        self.listener, self.sockets = socket.create_server(("127.0.0.1", 0)), []
        self.port, self.to_port, self.cut_after_bytes = self.listener.getsockname()[1], None, None
        self.is_cut = False
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        self.is_cut, self.cut_after_bytes = True, None
        while self.sockets:
            with suppress(OSError, IndexError):
                self.sockets.pop().shutdown(socket.SHUT_RDWR)

    def _accept(self):
        with suppress(OSError):
            while near := self.listener.accept()[0]:
                try:
                    far = socket.create_connection(
                        ("127.0.0.1", 0 if self.is_cut else self.to_port)
                    )
                except OSError:
                    near.close()
                    continue
                self.sockets += [near, far]
                for ends in ((near, far), (far, near)):
                    ends[1].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._carry, args=ends, daemon=True).start()

    def _carry(self, source, sink):
        with suppress(OSError), source:
            carried = 0
            while part := source.recv(65536):
                carried += len(part) * (carried > 0 or part.startswith(b"POST /api/uplink"))
                if carried > (self.cut_after_bytes or 1e18):
                    self.cut()
                sink.sendall(part)
            sink.shutdown(socket.SHUT_RDWR)


def eventually(test):
    deadline = time.monotonic() + 120
    while not (outcome := test()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return outcome


@pytest.mark.parametrize("database", ["postgresql"], indirect=True)
def test_three_daemons_deliver_once_through_a_cut_link_and_a_restart(lab, cli, tmp_path):
    admin, cable, names = lab.person("administrator"), Cable(), ("north", "south", "east")
    rig = write_rig(tmp_path / "rig.toml", rig_table(SMALL, slide(afb_per_field=30)))
    write_rig(tmp_path / "protocol.toml", BRIEF)

    @contextmanager
    def running(*command):
        with cli(*command, wait=False) as process:
            try:
                yield process
            finally:
                process.kill()

    @contextmanager
    def station():
        with running("serve", "--port", 0, "--data", lab.data) as process:
            url = re.search(r"http\S+", process.stderr.readline())[0]
            cable.to_port = int(url.rpartition(":")[2])
            with httpx.Client(
                base_url=url, headers={"Authorization": admin.headers["authorization"]}, timeout=60
            ) as http:
                yield http

    def states(http):
        return [
            each["state"]
            for each in http.get("/api/administration").json()["instruments"]
            if each["name"]
        ]

    with ExitStack() as daemons:
        for name in names:
            (tmp_path / f"{name}.key").write_text(
                admin.post("/api/instruments", json={"name": name}).json()["key"]
            )
            link = "--station", f"http://127.0.0.1:{cable.port}", "--key-file", f"{name}.key"
            daemons.enter_context(
                running(
                    "daemon",
                    "--rig",
                    rig,
                    "--protocol",
                    "protocol.toml",
                    "--yes",
                    "--data",
                    name,
                    *link,
                )
            )
        with station() as http:
            eventually(lambda: states(http) == ["idle"] * 3)
            cable.cut_after_bytes = 400_000  # in the middle of a delivery
            for name in names:
                assert http.post(
                    f"/api/microscope/scan?instrument={name}", json={"slide_id": f"{name} 1"}
                ).is_success
            eventually(lambda: cable.is_cut and states(http) == ["offline"] * 3)
            assert any((lab.data / "arriving").iterdir())
            assert (
                "link to this microscope is down"
                in http.post("/api/microscope/park?instrument=east").text
            )
            with Client(tmp_path / "east") as client:
                client.wait()
                client.start("east 2")
        cable.is_cut = False
        with station() as http:
            eventually(lambda: len(http.get("/api/slides").json()) == 4)
            eventually(
                lambda: sum(len(list((tmp_path / name).glob("delivered/*"))) for name in names) == 4
            )
            rows, sources = (
                http.get("/api/slides").json(),
                http.get("/api/administration").json()["stored"]["sources"],
            )
            assert http.delete("/api/instruments?name=north").is_success
            eventually(
                lambda: http.get("/api/microscope?instrument=north").json()["status"] is None
            )
    cable.listener.close()
    assert sorted((row["slide_id"], row["result"]) for row in rows) == [
        (slide_id, "3+") for slide_id in ("east 1", "east 2", "north 1", "south 1")
    ]
    assert {each["instrument"]: each["scans"] for each in sources} == {
        "north": 1,
        "south": 1,
        "east": 2,
    }
    for folder in (folder for name in names for folder in finished_scans(tmp_path / name)):
        for file in folder.rglob("*.*"):
            assert (
                lab.data / "scans" / folder.name / file.relative_to(folder)
            ).read_bytes() == file.read_bytes()
    assert not any((lab.data / "arriving").iterdir())


def test_an_instrument_can_only_add_whole_scans(lab, tmp_path):
    key = lab.person("administrator").post("/api/instruments", json={"name": "north"}).json()["key"]
    daemon, folder = lab.stranger(Authorization=f"Bearer {key}"), make_scan(tmp_path)
    files = {name: (folder / name).read_bytes() for name in ("manifest.json", "fields/all.jpg")}
    offer = {"files": {name: Checksum.of_file(folder / name).model_dump() for name in files}}

    def send(scan_id, spoil=lambda content: content):
        url = f"/api/uplink/scans/{scan_id}"
        for name in daemon.post(url, json=offer).json()["offsets"]:
            assert daemon.put(
                url, params={"name": name, "offset": 0}, content=spoil(files[name])
            ).is_success
        return daemon.post(url, json=offer)

    assert daemon.get("/api/slides").status_code == 401
    assert send(folder.name, lambda content: content[::-1]).json() == {
        "offsets": dict.fromkeys(files, 0)
    }
    assert send(folder.name, lambda content: content[:9]).json() == {
        "offsets": dict.fromkeys(files, 9)
    }
    for name in ("../up.jpg", "/etc/a.jpg", "a/../../b.jpg", "a\\b.jpg"):
        assert (
            daemon.put(
                f"/api/uplink/scans/{folder.name}", params={"name": name, "offset": 0}
            ).status_code
            == 422
        )
    assert "another scan" in send(uuid.uuid4()).text
    for _ in range(2):
        assert send(folder.name).json() == {"offsets": {}}
    assert (
        daemon.put(
            f"/api/uplink/scans/{folder.name}", params={"name": "manifest.json", "offset": 0}
        ).status_code
        == 409
    )
    assert [row["scan_id"] for row in lab.reviewer.get("/api/slides").json()] == [folder.name]


def scan_with_crops(data, slide_id):
    """Make a negative scan with two doubtful objects, and return its folder."""
    manifest = read_manifest(folder := make_scan(data, slide_id, doubtful=2))
    (folder / "crops").mkdir()
    objects = []
    for number, each in enumerate(manifest.findings.objects):
        shutil.copy(folder / "fields/all.jpg", folder / (crop := f"crops/{number}.jpg"))
        objects.append(each.model_copy(update={"crop": crop}))
    findings = manifest.findings.model_copy(update={"objects": tuple(objects)})
    content = manifest.model_copy(update={"findings": findings}).model_dump_json()
    (folder / "manifest.json").write_text(content, "utf-8")
    files = {name: Checksum.of_file(file) for name, file in scan_files(folder).items()}
    write_checksums(folder, files)
    return folder


def test_review_begins_with_the_crops_and_a_negative_waits_for_its_fields(lab, tmp_path):
    admin, data, cut = lab.person("administrator"), tmp_path / "site", threading.Event()
    north, south = (
        lab.stranger(Authorization=f"Bearer {reply.json()['key']}")
        for reply in (admin.post("/api/instruments", json={"name": name}) for name in "NS")
    )
    north.base_url = north.base_url.join("/api/uplink")
    folders = [scan_with_crops(data, slide_id) for slide_id in ("A", "B")]
    url, field = f"/api/uplink/scans/{folders[0].name}", "fields/all.jpg"
    forged = {"files": {field: Checksum.of_bytes(b"forged").model_dump()}}
    south.post(url, json=forged)
    south.put(url, params={"name": field, "offset": 0}, content=b"forged")

    def cut_once_both_are_filed(_):
        if len(lab.reviewer.get("/api/slides").json()) == 2:
            cut.set()

    with pytest.raises(InterruptedError):
        Outbox(data, north, cut).send_all(cut_once_both_are_filed)
    assert south.post(url, json=forged).json() == {"offsets": {}}
    assert not any(lab.data.glob("scans/*/fields/*")) and not any(data.glob("delivered/*"))
    case = Slide(lab.reviewer, folders[0].name)
    assert lab.reviewer.get(f"{case.url}/objects/1/crop").is_success
    assert "have arrived" in case.judge("rejected", 0, 1)["obstacle"]
    assert "still arriving" in lab.reviewer.get(f"/slides/{folders[0].name}").text
    assert back_up(lab.data, tmp_path / "backup", lambda *_: None).warnings == []

    assert Outbox(data, north, threading.Event()).send_all(lambda _: None)
    assert (lab.data / "scans" / folders[0].name / field).stat().st_size > 1000
    assert len(list(data.glob("delivered/*"))) == 2 and not any(lab.data.glob("arriving/*"))
    case.sign()
    back_up(lab.data, tmp_path / "backup", lambda *_: None)
    assert len(list(tmp_path.glob("backup/scans/*/fields/*"))) == 2
