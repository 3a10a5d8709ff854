"""An HL7 and a FHIR receiver that keep what a laboratory system would, and can have a bad day."""

import re
import socketserver
import threading
from collections import defaultdict

import httpx

ANSWERS = "accept", "accept", "refuse", "be down", "lose the answer"


class Receivers:
    """A result is known by its scan and its comment, which the tests make unique."""

    def __init__(self, monkeypatch):
        receivers = self

        class Handler(socketserver.StreamRequestHandler):
            def handle(self):
                text = b""
                while not text.endswith(b"\x1c\r"):
                    text += self.request.recv(9999)
                self.wfile.write(receivers.hear_hl7(text.decode()).encode())

        self._server = socketserver.TCPServer(("127.0.0.1", 0), Handler)
        self.settings = {
            "hl7_host": "127.0.0.1",
            "hl7_port": self._server.server_address[1],
            "fhir_url": "http://127.0.0.1:1",
        }
        monkeypatch.setattr(httpx, "put", lambda url, json, **_: self.hear_fhir(json))
        self.clear()

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def clear(self):
        self.answer, self.heard = "accept", 0
        self.histories = defaultdict(list)  # by channel and scan
        self._charts = defaultdict(dict)  # comments by patient, under channel and scan
        self._new, self._scans, self._control_ids = [], {}, set()

    def expect(self, scan_id):
        self._scans[scan_id.replace("-", "")[:20]] = scan_id

    def results(self, channel, scan_id):
        return set(self._charts[channel, scan_id].items())

    def new_results(self):
        new, self._new = self._new, []
        return new

    def hear_hl7(self, text):
        fields = {line[:3]: line.split("|") for line in reversed(text.strip("\x0b").split("\r"))}
        control_id, patient = fields["MSH"][9], fields.get("PID", [""] * 4)[3]
        if self.answer in ("accept", "lose the answer") and control_id not in self._control_ids:
            self._control_ids.add(control_id)
            scan_id = self._scans[fields["OBR"][3]]
            chart = self._charts["hl7", scan_id]
            chart.pop("", None)  # a result without a patient is filed under its number alone
            chart.pop(patient, None)
            if fields["OBX"][11] != "W":
                self._keep("hl7", scan_id, patient, text)
        self.heard += 1
        code = {"accept": "AA", "refuse": "AE"}.get(self.answer)
        return f"\x0bMSH|^~\\&\rMSA|{code}|{control_id}\r\x1c\r" if code else ""

    def hear_fhir(self, report):
        if self.answer in ("accept", "lose the answer"):
            self._charts["fhir", report["id"]].clear()
            patient = report["contained"][-1].get("identifier", [{"value": ""}])[0]["value"]
            if report["status"] != "entered-in-error":
                self._keep("fhir", report["id"], patient, report["conclusion"])
        self.heard += 1
        return httpx.Response({"accept": 200, "refuse": 422}.get(self.answer, 503))

    def _keep(self, channel, scan_id, patient, text):
        comment = re.search(r"signature \d+", text)[0]
        self._charts[channel, scan_id][patient] = comment
        self.histories[channel, scan_id].append((scan_id, comment))
        self._new.append((scan_id, comment))
