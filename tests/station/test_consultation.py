import json

from testkit.station import ORIGIN
from tests.station.browser import PASSWORD


class Viewer:
    def __init__(self, socket):
        self.socket, self.pictures = socket, []

    def do(self, do, **more):
        self.socket.send_json({"do": do} | more)

    def until(self, test):
        while True:
            if picture := (message := self.socket.receive()).get("bytes"):
                self.pictures.append(picture)
            elif test(state := json.loads(message["text"])):
                return state


def test_a_stored_slide_is_shared_and_a_slow_viewer_skips_pictures(lab):
    slide, guest = lab.scan(accepted=3), dict(lab.person("technician").headers)
    url = f"{ORIGIN.replace('http', 'ws')}/api/consultations/socket?scan_id={slide.id}"
    with lab.reviewer as client, client.websocket_connect(url) as first:
        host = Viewer(first)
        host.until(lambda state: state["people"][0]["control"])
        with client.websocket_connect(url, headers=guest) as second:
            slow = Viewer(second)
            for message in (
                {"do": "steer", "how": {"action": "field", "by": 1}},
                {"do": "take"},
                {"do": "pass", "to": 2},
                {"do": "fly"},
            ):
                slow.do(**message)
                assert slow.until(lambda state: state["error"])["place"] == "Field 1 of 300"
            for step in range(1, 5):
                host.do("seen")
                host.do("steer", how={"action": "object", "by": 1})
                host.until(lambda s, step=step: not s["working"] and len(host.pictures) > step)
            host.do("say", text="Here")
            assert slow.until(lambda state: state["chat"])["chat"][0]["text"] == "Here"
            assert len(slow.pictures) == 1
            slow.do("seen")
            slow.do("point", at=[0.5, 0.5])
            slow.until(lambda state: state["people"][1]["pointer"])
            assert slow.pictures[1:] == host.pictures[-1:]
            assert client.get(
                f"/api/consultations/similar?scan_id={slide.id}&kind=bacillus"
            ).is_success
    assert lab.reviewer.get("/api/consultations").json() == []
    assert "Here" in lab.reviewer.get(f"/slides/{slide.id}").text


def test_its_host_or_an_administrator_ends_a_consultation_for_good(lab, admin):
    slide, guest = lab.scan(accepted=3), dict(lab.person("technician").headers)
    place = f"/api/consultations?scan_id={slide.id}"
    url = ORIGIN.replace("http", "ws") + place.replace("?", "/socket?")
    with lab.reviewer as client:
        for who in (client.headers, admin.headers):
            with client.websocket_connect(url) as first:
                Viewer(first).until(lambda state: state["people"][0]["control"])
                with client.websocket_connect(url, headers=guest) as second:
                    Viewer(second).until(lambda state: len(state["people"]) == 2)
                    assert client.delete(place, headers=guest).status_code == 403
                    assert client.delete(place, headers=who).status_code == 204
                    for socket in (first, second):
                        Viewer(socket).until(lambda state: "refused" in state)
        with client.websocket_connect(f"{url}&join_only=true", headers=guest) as late:
            assert "is over" in late.receive_json()["refused"]
    sent_to = lab.stranger().get(f"/consultation?scan_id={slide.id}").headers["location"]
    lab.person("administrator", "with a password", PASSWORD)
    assert f'data-then="/consultation?scan_id={slide.id}"' in lab.stranger().get(sent_to).text
