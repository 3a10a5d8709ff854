"""Random days in a laboratory, through the API, with the rules of results as invariants.

SMEARSCOPE_TEST_DAYS sets the number of days, each of up to 100 actions, for a long run.
"""

import copy
import os
import re
import shutil
import tempfile
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from unittest import mock

import psycopg
import pytest
import time_machine
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from sqlalchemy import select

from smearscope.errors import InputError, LostArchiveError
from smearscope.lab import register
from smearscope.lab.archive.store import open_archive
from smearscope.lab.archive.tables import cases, specimens
from smearscope.lab.backup import backups, pruning, retention
from smearscope.lab.filing import Filer
from smearscope.lab.messages.delivery import deliver
from smearscope.lab.quality import lots
from smearscope.lab.review.case import Case
from smearscope.lab.session import command_line_session
from smearscope.lab.specimens import listing
from smearscope.scans.manifest import Order
from smearscope.scans.stain_lot import read_lot
from smearscope.station.api.slides import describe
from testkit.scans import make_scan
from testkit.station import Lab
from tests.lab.receivers import ANSWERS, Receivers

DAYS = int(os.environ.get("SMEARSCOPE_TEST_DAYS", 2))
SMEARS = st.sampled_from(
    [
        {},
        {},
        {"doubtful": 1},
        {"accepted": 1},
        {"accepted": 2, "outside": 1, "doubtful": 1},
        {"accepted": 10, "fields": 100, "area": 1.005},
        {"accepted": 50, "fields": 50},
        {"accepted": 1, "fields": 9, "status": "cancelled"},
        {"fields": 9, "status": "failed"},
        {"fields": 120},
    ]
)
PICK, PEOPLE = st.integers(0, 99), st.sampled_from(["reviewer", "second"])
LOTS = st.sampled_from(["L-1", "l-1", "L-2"])
UPKEEP = (
    *["restart"] * 8,
    *["back_up"] * 3,
    *["lose_a_scan_and_restore"] * 2,
    *("lose_the_archive_and_restore", "look_back_in_a_restored_copy"),
)
PAGES = (
    *("/slides/{}", "/slides/{}", "/register", "/quality", "/settings", "/api/register.csv"),
    *("/specimens", "/patient?id=P1", "/quarterly"),
)
OPEN = "to review", "amending"
UNGRADED = "inadequate", "AFB seen, not graded"


@dataclass
class Expected:
    """What the people in the laboratory have done to a scan, kept apart from the product."""

    slide_id: str
    smear: dict
    earlier: list[str] = field(default_factory=list)
    verdicts: dict[int, str] = field(default_factory=dict)
    patient: str = ""
    signed: list[dict] = field(default_factory=list)
    is_pruned: bool = False
    by_eye: str | None = None  # its grade

    def afb(self):
        accepted, doubtful = (self.smear.get(key, 0) for key in ("accepted", "doubtful"))
        by_default = ["accepted"] * accepted + [None] * doubtful
        return [self.verdicts.get(n, each) for n, each in enumerate(by_default)].count("accepted")


class OpenArchive:
    """Stands for whichever archive is open, so that the app, which is slow to build, is kept."""

    def __getattr__(self, name):
        return getattr(self.__dict__["current"], name)


def quietly(*_):
    pass


class Laboratory(RuleBasedStateMachine):
    def __init__(self, receivers, postgresql, counts):
        super().__init__()
        self.receivers, self.postgresql, self.counts = receivers, postgresql, counts
        self.stack, self.running = ExitStack(), ExitStack()
        self.home = Path(self.stack.enter_context(tempfile.TemporaryDirectory()))
        self.clock = self.stack.enter_context(time_machine.travel(datetime.now(UTC)))
        self.data, self.archive = self.home / "data", OpenArchive()
        self.slides: dict[str, Expected] = {}
        self.backed_up = self.stale = None
        self.steps = 0
        self.without_fields: set[str] = set()  # by the retention rule
        self.cultures: dict[str, str | None] = {}  # of each registered specimen
        self.order: list[tuple[str, str]] = []  # every signature ever, as a scan and its comment

    @initialize(has_lot=st.booleans(), smears=st.lists(SMEARS, min_size=3, max_size=3))
    def open_the_laboratory(self, has_lot, smears):
        self.receivers.clear()
        self.data.mkdir()
        if self.postgresql:
            self.lose_the_archive()
            (self.data / "database-url").write_text(self.postgresql)
        self.start()
        lab = Lab(self.archive)
        roles = {"second": "reviewer", "third": "reviewer", "admin": "administrator"}
        self.people = {name: lab.person(role, name) for name, role in roles.items()}
        self.people["reviewer"], self.admin = lab.reviewer, self.people["admin"]
        for client in self.people.values():
            self.stack.enter_context(client)
        self.admin.put("/api/settings", json=self.receivers.settings).raise_for_status()
        if has_lot:
            self.open_a_lot("L-1")
        for smear in smears:
            self.scan(smear, None, None)
        self.review_and_sign(0, "reviewer", "accepted")

    def teardown(self):
        try:
            if self.slides:
                self.check_that_the_receivers_end_with_the_results_in_force()
        finally:
            self.running.close()
            self.stack.close()

    def start(self):
        self.archive.current = self.running.enter_context(open_archive(self.data))
        self.filer = Filer(self.archive)
        assert self.filer.file_new_scans() == []

    def lose_the_archive(self):
        for file in self.data.glob("archive.sqlite*"):
            file.unlink()
        if self.postgresql:
            with psycopg.connect(self.postgresql, autocommit=True) as db:
                (schema,) = db.execute("SELECT current_schema()").fetchone()
                db.execute(f"DROP SCHEMA {schema} CASCADE; CREATE SCHEMA {schema}")

    def register(self):
        with command_line_session(self.archive).transaction() as tx:
            return register.search(tx, register.Page(limit=1000))

    def look(self, pick, *states):
        """Gives a slide in one of these states if there is one, and else any slide."""
        with self.archive.transaction() as db:
            fitting = set(db.scalars(select(cases.c.scan_id).where(cases.c.state.in_(states))))
        ids = [each for each in self.slides if each in fitting] or list(self.slides)
        # Hypothesis favours small numbers, which would give the first slide most of the work.
        scan_id = ids[(pick + self.steps) % len(ids)]
        with command_line_session(self.archive).transaction() as tx:
            return self.slides[scan_id], describe(Case(tx, scan_id)).model_dump(mode="json")

    def change(self, person, seen, method, path, **body):
        """Gives the answer, or None for a refusal."""
        url, version = f"/api/slides/{seen['scan_id']}{path}", {"version": seen["version"]}
        reply = self.people[person].request(method, url, params=version, json=version | body)
        assert reply.status_code in (200, 201, 403, 404, 409, 422), reply.text
        self.counts[f"{method} {path.rstrip('0123456789')}", reply.is_success] += 1
        if reply.is_success:
            self.stale = seen
        return reply.json() if reply.is_success else None

    def held_lots(self):
        with self.archive.transaction() as db:
            return {name.casefold() for name in lots.held_lots(db)}

    def file(self, expected, **manifest):
        # The area read is put in five large fields, so that the manifest is quick to read.
        area = expected.smear.get("fields", 300) * expected.smear.get("area", 1)
        smear = expected.smear | {"fields": 5, "area": area / 5}
        scan_id = make_scan(self.data, expected.slide_id, **smear, **manifest).name
        self.slides[scan_id] = expected
        self.receivers.expect(scan_id)
        assert self.filer.file_new_scans() == []
        return self.admin.get(f"/api/slides/{scan_id}").json()

    @rule(
        smear=SMEARS,
        control=st.sampled_from([None] * 6 + ["positive", "negative"]),
        meanwhile=st.sampled_from([None, None, "L-2"]),
    )
    def scan(self, smear, control, meanwhile):
        lot = read_lot(self.data)
        if meanwhile and lot:
            self.open_a_lot(meanwhile)
        order = Order(started_by="reviewer", control=control if lot else None)
        seen = self.file(Expected(f"S-{len(self.slides)}", smear), lot=lot, order=order)
        assert (seen["lot"] or "").casefold() == (lot or "").casefold()

    def specimens(self):
        with command_line_session(self.archive).transaction() as tx:
            return listing.search(tx, listing.Search(limit=1000))

    def pick_specimen(self, pick, registered=False):
        found = [each for each in self.specimens() if each.registered_by or not registered]
        return found[(pick + self.steps) % len(found)] if found else None

    def follow_the_specimens_patient(self, specimen_id, patient):
        """A specimen's unsigned slides take a change of its patient."""
        for row in self.register() if specimen_id else ():
            if row["specimen_id"] == specimen_id and not row["revision"]:
                self.slides[row["scan_id"]].patient = patient

    @rule(patient=st.sampled_from(["P1", "P2"]), smears=st.lists(SMEARS, max_size=2))
    def register_a_specimen_and_scan_it(self, patient, smears):
        body = {"number": f"R-{self.steps}", "specimen": {"patient_id": patient}}
        made = self.admin.post("/api/specimens", json=body).raise_for_status().json()
        self.cultures[made["specimen_id"]] = None
        for smear in smears:
            seen = self.file(Expected(made["number"], smear, patient=patient))
            assert seen["specimen"]["patient_id"] == patient

    @rule(pick=PICK, grade=st.sampled_from(["negative", "1+"]))
    def read_by_eye(self, pick, grade):
        if specimen := self.pick_specimen(pick):
            body = {"version": specimen.version, "reading": {"grade": grade}}
            reply = self.admin.post(f"/api/specimens/{specimen.specimen_id}/readings", json=body)
            scan_id, patient = (
                reply.raise_for_status().json()["scan_id"],
                specimen.specimen.patient_id,
            )
            self.slides[scan_id] = Expected(specimen.number, {}, patient=patient, by_eye=grade)
            self.receivers.expect(scan_id)
            self.counts["read by eye"] += 1

    @rule(
        pick=PICK, change=st.sampled_from([{"culture": "NTM"}, {"specimen": {"patient_id": "P3"}}])
    )
    def change_a_specimen(self, pick, change):
        if specimen := self.pick_specimen(pick):
            key = specimen.specimen_id
            reply = self.admin.put(
                f"/api/specimens/{key}", json={"version": specimen.version} | change
            )
            assert reply.is_success or (reply.status_code, "culture" in change) == (409, False)
            if "culture" in change:
                self.cultures[key] = "NTM"
            elif reply.is_success and specimen.specimen.patient_id != "P3":
                self.follow_the_specimens_patient(key, "P3")

    @rule(pick=PICK, person=PEOPLE, other=PICK)
    def put_a_slide_under_another_specimen(self, pick, person, other):
        (expected, seen), specimen = self.look(pick, "to review"), self.pick_specimen(other, True)
        if specimen and self.change(person, seen, "PUT", "/specimen", number=specimen.number):
            (owner,) = (
                e for e in self.specimens() if seen["scan_id"] in [s["scan_id"] for s in e.slides]
            )
            assert owner.number == specimen.number
            expected.patient = owner.specimen.patient_id

    @rule(pick=PICK, smear=SMEARS)
    def read_more(self, pick, smear):
        first, seen = self.look(pick, "to review")
        chain = {seen["scan_id"], *first.earlier}
        reads = [key for key, each in self.slides.items() if chain & {key, *each.earlier}]
        if seen["state"] == "to review" and len(reads) < 3 and not first.by_eye:
            order = Order(started_by="reviewer", continues=seen["scan_id"])
            again = Expected(first.slide_id, smear, reads)
            again.patient = self.file(again, order=order)["specimen"]["patient_id"]

    @rule(
        pick=PICK,
        person=PEOPLE,
        numbers=st.sets(st.integers(0, 2), min_size=1),
        verdict=st.sampled_from(["accepted", "rejected", "rejected", None]),
    )
    def judge(self, pick, person, numbers, verdict, states=(*OPEN, "superseded")):
        expected, seen = self.look(pick, *states)
        for number in sorted(numbers):
            if answer := self.change(person, seen, "PUT", f"/objects/{number}", verdict=verdict):
                seen = seen | answer
                expected.verdicts.pop(number, None)
                expected.verdicts |= {number: verdict} if verdict else {}

    @rule(
        pick=PICK,
        person=PEOPLE,
        details=st.one_of(
            st.builds(dict, specimen=st.builds(dict, patient_id=st.sampled_from(["P1", "P2", ""]))),
            st.just({"specimen": {"family_name": "Name"}}),
            st.builds(dict, lot=LOTS),
            st.builds(dict, control=st.sampled_from([None, "positive", "negative"])),
        ),
    )
    def edit_details(self, pick, person, details, states=OPEN):
        expected, seen = self.look(pick, *states)
        if answer := self.change(person, seen, "PUT", "/details", **details):
            expected.patient = details.get("specimen", {}).get("patient_id", expected.patient)
            assert answer["specimen"]["patient_id"] == expected.patient
            if not expected.signed:
                self.follow_the_specimens_patient(answer["specimen_id"], expected.patient)

    @rule(pick=PICK, person=PEOPLE, unfit=st.sampled_from([None, None, None, True, False]))
    def sign(self, pick, person, unfit, states=OPEN):
        expected, seen = self.look(pick, *states)
        was_unfit = bool(expected.signed and expected.signed[-1]["unfit"])
        is_unfit, held = was_unfit if unfit is None else unfit, self.held_lots()
        shown = seen if is_unfit == was_unfit else seen["otherwise"] or seen
        comment = f"signature {len(self.order)}"
        if not (
            answer := self.change(person, seen, "POST", "/signature", unfit=unfit, comment=comment)
        ):
            return
        signature, result = answer["signatures"][-1], answer["standing"]["result"]
        assert (signature["wording"], signature["unfit"]) == (shown["wording"], is_unfit)
        assert signature["specimen"]["patient_id"] == expected.patient
        assert {int(n): m["verdict"] for n, m in signature["marks"].items()} == expected.verdicts
        reads = [expected, *(self.slides[each] for each in expected.earlier)]
        if result not in UNGRADED:
            assert not is_unfit and "status" not in expected.smear and not expected.is_pruned
            assert signature["control"] or (signature["lot"] or "").casefold() not in held
            assert result == (expected.by_eye or grade_of(signature["tally"]))
        if result in ("negative", "inadequate") and not is_unfit:
            assert not any(each.afb() for each in reads if each is expected or not each.signed)
        if result == "negative":
            assert "fields" not in expected.smear
        expected.signed.append(signature)
        self.follow_the_specimens_patient(answer["specimen_id"], expected.patient)
        self.order.append((seen["scan_id"], comment))

    @rule(pick=PICK, person=PEOPLE, verdict=st.sampled_from(["accepted", "rejected"]))
    def review_and_sign(self, pick, person, verdict):
        self.judge(pick, person, {0, 1, 2}, verdict, OPEN)
        self.sign(pick, person, None)

    @rule(pick=PICK, person=PEOPLE)
    def amend(self, pick, person):
        self.change(person, self.look(pick, "signed")[1], "POST", "/amendment", reason="Wrong")

    @rule(
        pick=PICK,
        person=PEOPLE,
        patient=st.sampled_from(["P1", "P2", "P3"]),
        answer=st.sampled_from(ANSWERS),
    )
    def correct_the_patient(self, pick, person, patient, answer):
        self.amend(pick, person)
        self.edit_details(pick, person, {"specimen": {"patient_id": patient}}, ["amending"])
        self.sign(pick, person, None, ["amending"])
        self.deliver(answer, hurried=True)

    @rule(pick=PICK, person=PEOPLE)
    def drop_the_amendment(self, pick, person):
        expected, seen = self.look(pick, "amending")
        if self.change(person, seen, "DELETE", "/amendment"):
            signed = expected.signed[-1]
            expected.verdicts = {int(n): mark["verdict"] for n, mark in signed["marks"].items()}
            expected.patient = signed["specimen"]["patient_id"]

    @precondition(lambda self: self.stale)
    @rule(person=PEOPLE)
    def sign_on_an_outdated_page(self, person):
        assert not self.change(person, self.stale, "POST", "/signature", unfit=True, comment="Late")

    @rule(name=LOTS)
    def open_a_lot(self, name):
        self.admin.post("/api/lots", json={"name": name}).raise_for_status()

    @rule(name=LOTS)
    def release_a_lot(self, name):
        was_held = name.casefold() in self.held_lots()
        reply = self.admin.post("/api/lots/release", json={"name": name, "reason": "Old control"})
        assert reply.is_success == was_held and name.casefold() not in self.held_lots()

    @rule(grade=st.sampled_from(["negative", "2+", None]))
    def recheck(self, grade):
        third, draw = self.people["third"], {"controller": "third", "count": 9}
        self.admin.post(
            "/api/rechecks", json=draw | {"since": str(date.min), "until": str(date.max)}
        )
        for row in third.get("/api/rechecks").json()["to_read"]:
            assert third.get(f"/api/slides/{row['scan_id']}").status_code == 403
            assert row["slide_id"] not in [e["slide_id"] for e in third.get("/api/slides").json()]
            for person in (third, self.admin) if grade else ():
                person.put(f"/api/rechecks/{row['scan_id']}", json={"grade": grade})

    @precondition(lambda self: self.order)
    @rule(answer=st.sampled_from(ANSWERS), hurried=st.booleans())
    def deliver(self, answer, hurried):
        held, self.receivers.answer = self.held_lots(), answer
        if hurried:
            self.admin.post("/api/outbox/retry")
        for channel in ("hl7", "fhir"):
            deliver(self.archive, channel, 5)
        for scan_id, comment in self.receivers.new_results():
            signature = next(s for s in self.slides[scan_id].signed if s["comment"] == comment)
            is_graded = signature["standing"]["result"] not in UNGRADED
            assert not signature["control"]
            assert not (is_graded and (signature["lot"] or "").casefold() in held)

    @rule(job=st.sampled_from(UPKEEP), pick=PICK)
    def look_after_the_data(self, job, pick):
        """One rule for all of these, so that they are as rare as they are slow."""
        getattr(self, job := job if self.backed_up else "back_up")(pick)
        self.counts[job] += 1

    def back_up(self, _):
        assert backups.back_up(self.data, self.home / "backup", quietly).problems == []
        self.backed_up, self.backed_up_cultures = copy.deepcopy(self.slides), dict(self.cultures)

    def lose_a_scan_and_restore(self, pick):
        shutil.rmtree(self.data / "scans" / list(self.backed_up)[pick % len(self.backed_up)])
        assert backups.restore(self.home / "backup", self.data, True, quietly).problems == []

    def lose_the_archive_and_restore(self, _):
        self.running.close()
        self.lose_the_archive()
        with pytest.raises(LostArchiveError):
            self.start()
        backups.restore(self.home / "backup", self.data, False, quietly)
        self.start()
        for scan_id, now in self.slides.items():  # all work since the backup is gone
            seen = self.admin.get(f"/api/slides/{scan_id}").json()
            filed = Expected(
                now.slide_id, now.smear, now.earlier, is_pruned=now.is_pruned, by_eye=now.by_eye
            )
            filed.patient = seen["specimen"]["patient_id"]
            self.slides[scan_id] = copy.deepcopy(self.backed_up.get(scan_id, filed))
        self.stale, self.cultures = None, dict(self.backed_up_cultures)

    def look_back_in_a_restored_copy(self, _):
        self.receivers.answer, heard = "accept", self.receivers.heard
        with tempfile.TemporaryDirectory() as folder:
            assert backups.restore(self.home / "backup", Path(folder), False, quietly).is_copy
            with open_archive(Path(folder)) as archive:
                deliver(archive, "hl7", 5)
            if len(self.order) > sum(len(each.signed) for each in self.backed_up.values()):
                self.back_up(None)
                with pytest.raises(InputError, match="holds work"):
                    backups.back_up(Path(folder), self.home / "backup", quietly)
        assert self.receivers.heard == heard

    @rule(pick=PICK, page=st.sampled_from(PAGES))
    def open_a_page(self, pick, page):
        scan_id = list(self.slides)[pick % len(self.slides)]
        assert self.admin.get(page.format(scan_id)).status_code == 200

    @rule(unreviewed=st.booleans())
    def prune(self, unreviewed):
        pruning.prune(command_line_session(self.archive), 30, unreviewed, really=True)
        for scan_id, expected in self.slides.items():
            is_spared = (
                self.has_fields(scan_id) or expected.by_eye or scan_id in self.without_fields
            )
            assert is_spared or expected.is_pruned or not expected.signed
            expected.is_pruned = not is_spared

    def has_fields(self, scan_id):
        return any((self.data / "scans" / scan_id).glob("fields/*"))

    @rule()
    def apply_the_retention_rule(self):
        """Every slide counts as old, so only what casts doubt on a negative can spare it."""
        before = set(filter(self.has_fields, self.slides))
        with mock.patch.object(retention, "_first_day_kept", return_value=date.max):
            retention.delete_old_fields(command_line_session(self.archive), 30)
        for scan_id in before - set(filter(self.has_fields, self.slides)):
            seen = self.admin.get(f"/api/slides/{scan_id}").json()
            specimen = self.admin.get(f"/api/specimens/{seen['specimen_id']}").json()
            assert self.slides[scan_id].signed[-1]["standing"]["result"] == "negative"
            assert (seen["state"], seen["held"], seen["control"]) == ("signed", False, None)
            assert specimen["in_force"]["result"] == "negative" and not seen["recheck_grade"]
            assert self.admin.get(f"/api/slides/{scan_id}/report.pdf").is_success
            self.without_fields.add(scan_id)
            self.counts["fields deleted"] += 1

    def restart(self, _):
        self.running.close()
        self.start()

    @rule(days=st.sampled_from([-400, -1, -0.002, 0.01, 45]))
    def move_the_clock(self, days):
        self.clock.shift(timedelta(days))

    @invariant()
    def the_register_has_every_scan_and_each_signed_result_with_its_patient(self):
        self.steps += 1
        self.counts["steps"] += 1
        rows = self.register()
        assert {row["scan_id"] for row in rows} == self.slides.keys()
        for row in rows:
            expected = self.slides[row["scan_id"]]
            assert row["revision"] == len(expected.signed)
            if expected.signed:
                signature = expected.signed[-1]
                assert row["specimen"].get("patient_id", "") == signature["specimen"]["patient_id"]
                assert all(row[key] == signature[key] for key in ("wording", "lot", "control"))
                assert row["result"] == signature["standing"]["result"]
                # A restored archive may not know of a pruning, and lets that scan be closed.
                assert not expected.is_pruned or row["result"] in UNGRADED

    @invariant()
    def each_specimen_has_one_patient_and_hides_no_positive(self):
        found = {each.specimen_id: each for each in self.specimens()}
        assert {key: found[key].culture for key in self.cultures} == self.cultures
        with self.archive.transaction() as db:
            stored = dict(db.execute(select(specimens.c.specimen_id, specimens.c.result)).all())
        for key, each in found.items():
            theirs = [self.slides[slide["scan_id"]] for slide in each.slides]
            assert {s["specimen"].get("patient_id", "") for s in each.slides} <= {
                each.specimen.patient_id
            }
            signed = [e.signed[-1] for e in theirs if e.signed and not e.signed[-1]["control"]]
            assert stored[key] == (each.in_force and each.in_force["result"])
            assert bool(signed) == bool(each.in_force)
            if any(signature["interpretation"] == "positive" for signature in signed):
                assert each.in_force["interpretation"] == "positive"
        for row in self.register():
            assert row["specimen_id"] in found or row["control"] or not row["revision"]

    @invariant()
    def no_receiver_goes_back_to_an_older_result(self):
        for history in self.receivers.histories.values():
            places = [self.order.index(each) for each in history]
            assert places == sorted(places)

    def check_that_the_receivers_end_with_the_results_in_force(self):
        for name in self.held_lots():
            self.release_a_lot(name)
        for message in self.admin.get("/api/outbox").json():
            if message["state"] == "unconfirmed":  # an administrator looks at the receiver first
                signature = self.slides[message["scan_id"]].signed[message["revision"] - 1]
                own = self.order.index((message["scan_id"], signature["comment"]))
                history = self.receivers.histories[message["channel"], message["scan_id"]]
                send = all(self.order.index(each) <= own for each in history)
                self.admin.put(f"/api/outbox/{message['id']}", json={"send": send})
        self.deliver("accept", hurried=True)
        stuck = self.admin.get("/api/outbox").json()
        assert {each["state"] for each in stuck} <= {"abandoned"}
        for scan_id, expected in self.slides.items():
            known = [(scan_id, each["comment"]) for each in expected.signed]
            for channel in ("hl7", "fhir"):
                if not set(self.receivers.histories[channel, scan_id]) <= set(known):
                    continue  # it has a signature that was lost with an archive
                last = expected.signed[-1] if expected.signed else {"control": True}
                wanted = (
                    set()
                    if last["control"]
                    else {(last["specimen"]["patient_id"], last["comment"])}
                )
                held = self.receivers.results(channel, scan_id)
                is_reported = any((m["scan_id"], m["channel"]) == (scan_id, channel) for m in stuck)
                assert held == wanted or (is_reported and held > wanted)
                self.counts["results compared"] += 1


def grade_of(tally):
    """The WHO grade, worked out afresh from the figures that are printed."""
    if "none of them in" in tally:
        return "scanty"
    afb, fields = map(int, re.match(r"(\d+) AFB in (\d+) fields", tally).groups())
    steps = afb > 0, afb / fields >= 0.1, afb / fields >= 1, afb / fields > 10
    return ("negative", "scanty", "1+", "2+", "3+")[sum(steps)]


@pytest.mark.timeout(300 * DAYS)
@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
def test_no_day_breaks_a_rule(kind, request, monkeypatch):
    url, counts = request.getfixturevalue(kind) if kind == "postgresql" else None, Counter()
    with Receivers(monkeypatch) as receivers:
        run_state_machine_as_test(
            lambda: Laboratory(receivers, url, counts),
            settings=settings(
                max_examples=DAYS,
                stateful_step_count=100,
                phases=[Phase.generate],
                suppress_health_check=list(HealthCheck),
            ),
        )
    print(*sorted(counts.items(), key=str), sep="\n")
    assert counts["POST /signature", True] and counts["results compared"]
