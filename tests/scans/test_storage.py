import sys

import pytest

from smearscope.scans.folder import ScanFolder


def test_damaged_records_of_earlier_slides_stop_no_scan(small_scan, tmp_path):
    small_scan(fields=1)
    for file in (tmp_path / "last-slides.json", *tmp_path.glob("seen/*")):
        file.write_bytes(b"")
    assert small_scan(fields=1)[0].manifest.findings.fields


@pytest.mark.skipif(sys.platform == "win32", reason="has no such permissions")
def test_no_other_account_can_read_a_scan(small_scan):
    folder = small_scan(fields=1)[0].folder
    paths = folder.parent, *filter(lambda path: path.is_file(), folder.rglob("*"))
    assert {path.stat().st_mode & 0o077 for path in paths} == {0}


def test_what_a_killed_import_left_is_removed_by_the_next(tmp_path):
    (killed := ScanFolder.create(tmp_path)).release()
    with ScanFolder.create(tmp_path) as running, ScanFolder.create(tmp_path):
        assert (killed.path.exists(), running.path.exists()) == (False, True)
