"""The manual's links lead somewhere, and its examples work."""

import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from typer.main import get_command

from smearscope.cli import make_app
from testkit.rigs import HEAVY, rig_table, write_rig

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def examples(page, language):
    return re.findall(rf"^ *```{language}\n(.*?)^ *```", page.read_text("utf-8"), re.M | re.S)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}


@each_page
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_every_page_is_in_the_contents():
    contents = (ROOT / "docs" / "README.md").read_text("utf-8")
    pages = [each.relative_to(ROOT / "docs").as_posix() for each in ROOT.glob("docs/*/*.md")]
    assert [each for each in pages if f"({each})" not in contents] == []


@each_page
def test_commands_and_settings_parse(page):
    for block in examples(page, "toml"):
        assert tomllib.loads(block)
    lines = "".join(examples(page, "sh")).replace("\\\n", "").splitlines()
    for line in (line for line in lines if line.startswith("smearscope ") and "--help" not in line):
        command, words = get_command(make_app()), shlex.split(line, comments=True)[1:]
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        assert command.make_context("smearscope", words).params, line


def test_the_python_examples_run(tmp_path):
    script = "".join(examples(ROOT / "docs" / "extending" / "python.md", "python"))
    write_rig(tmp_path / "small.toml", rig_table(HEAVY))  # which is read in a tenth of the time
    script = script.replace('"simulated"', '"small.toml"')
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert "complete 3+" in printed and "single 1" in printed
    assert re.fullmatch(r"3\+ \d+\.jpg", printed.splitlines()[-1])
