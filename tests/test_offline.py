import zipfile

from offline import bundle


def test_a_bundle_has_what_its_own_system_needs(tmp_path, monkeypatch):
    needs = {
        "app": ["tool[fancy]", 'unused; extra == "other"'],
        "tool": [
            'colour; sys_platform == "win32"',
            'font; extra == "fancy"',
            'epoll; os_name == "posix"',
        ],
    }

    def make_wheel(name):
        with zipfile.ZipFile(tmp_path / "wheels" / f"{name}-1-py3-none-any.whl", "w") as wheel:
            lines = "".join(f"Requires-Dist: {each}\n" for each in needs.get(name, []))
            wheel.writestr(f"{name}-1.dist-info/METADATA", lines)

    def download(_, *arguments):
        for name in arguments[arguments.index("--platform=win_amd64") + 1 :]:
            make_wheel(name)

    (tmp_path / "wheels").mkdir()
    make_wheel("app")
    monkeypatch.setattr(bundle, "_pip", download)
    bundle.download_requirements(tmp_path / "wheels", "windows")
    bundle.write_installer(tmp_path, "windows")
    listed = (tmp_path / "requirements.txt").read_text().splitlines()
    assert [line.split("==1 --hash")[0] for line in listed] == ["app", "colour", "font", "tool"]
