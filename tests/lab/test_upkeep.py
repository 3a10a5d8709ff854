import shutil
from datetime import timedelta

import time_machine

from smearscope.lab.backup import backups
from smearscope.lab.backup.upkeep import Upkeep
from tests.conftest import on_both_databases


def test_the_station_backs_up_daily_and_says_when_it_cannot(lab, admin, tmp_path):
    slide, folder = lab.scan(fields=5), tmp_path / "usb" / "backup"
    assert admin.put("/api/upkeep", json={"backup_folder": str(folder)}).status_code == 422
    folder.parent.mkdir()
    admin.put("/api/upkeep", json={"backup_folder": f'"{folder}"'}).raise_for_status()
    Upkeep(lab.archive)()
    assert (folder / "scans" / slide.id / "manifest.json").exists()
    unplugged = shutil.move(folder.parent, tmp_path / "away")
    with time_machine.travel(timedelta(3)):
        Upkeep(lab.archive)()
        assert not folder.parent.exists()
        assert "Connect its disk" in admin.get("/api/upkeep").json()["problems"][0]
        assert "The backup is overdue" in lab.reviewer.get("/register").text
        shutil.move(unplugged, folder.parent)
        admin.post("/api/upkeep/backup").raise_for_status()
        lab.station.upkeep()
        assert "The backup is overdue" not in admin.get("/administration").text
        admin.put("/api/upkeep", json={"backup_folder": str(tmp_path / "new")}).raise_for_status()
        lab.station.upkeep()
        assert (tmp_path / "new" / "scans" / slide.id).exists()


@on_both_databases
def test_retention_deletes_only_the_fields_of_old_undoubted_negatives(lab, admin, tmp_path):
    def with_fields():
        return [any((lab.data / "scans" / each.id).glob("fields/*")) for each in slides]

    negative = {"fields": 5, "area": 60}
    slides = [lab.scan(f"S{n}", accepted=n == 1, **negative) for n in range(4)]
    slides[1].judge("accepted", 0)
    signed = [each.sign() for each in slides[:3]]
    url = f"/api/specimens/{signed[2]['specimen_id']}"
    admin.put(url, json={"version": 0, "culture": "MTB isolated"}).raise_for_status()
    backups.back_up(lab.data, tmp_path / "backup", print)
    admin.put("/api/upkeep", json={"keep_negatives_days": 30}).raise_for_status()
    for days in range(100, 105):
        assert all(with_fields())  # until five working days have shown the clock to be right
        with time_machine.travel(timedelta(days)):
            lab.scan(fields=5)
            Upkeep(lab.archive)()
    assert with_fields() == [False, True, True, True]
    report = backups.back_up(lab.data, tmp_path / "backup", print)
    assert report.problems + report.warnings == []
    assert backups.restore(tmp_path / "backup", lab.data, True, print).problems == []
    assert with_fields() == [False, True, True, True]
    slides[0].amend(specimen={"family_name": "Corrected"})
    assert slides[0].sign()["standing"]["result"] == "negative"


def test_each_site_has_its_own_lot_in_use(lab, admin):
    def open_lot(name, instrument=""):
        return admin.post("/api/lots", json={"name": name, "instrument": instrument}).status_code

    admin.post("/api/instruments", json={"name": "North"}).raise_for_status()
    assert open_lot("L-1") == 204
    assert "L-1" in admin.get("/?instrument=North").text  # until it has one of its own
    assert (open_lot("N-1", "North"), open_lot("n-1"), open_lot("X", "South")) == (204, 409, 404)
    assert "N-1" in admin.get("/?instrument=North").text
    assert lab.scan(fields=5).look()["lot"] == "L-1"
    bench = {"name": "Bench", "um_per_px": 0.1, "instrument": "North"}
    admin.put("/api/by-hand/microscopes", json=bench).raise_for_status()
    admin.post("/api/by-hand/reading", json={"slide_id": "H-1", "microscope": "Bench"})
    assert lab.station.hand_readings.take("administrator").live.request.order.lot == "N-1"
