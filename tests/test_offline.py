import zipfile

from offline import bundle, windows_runtime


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
    (tmp_path / "conda" / "vc").mkdir(parents=True)
    (tmp_path / "conda" / "vc" / "msvcp140.dll").touch()
    windows_runtime.write_wheel(tmp_path / "conda", tmp_path / "wheels")
    bundle.write_installer(tmp_path, "windows")
    listed = (tmp_path / "requirements.txt").read_text().splitlines()
    names = [line.split("==")[0] for line in listed]
    assert names == ["app", "colour", "font", "smearscope-vc-runtime", "tool"]
    (runtime,) = (tmp_path / "wheels").glob("smearscope*")
    assert any(name.endswith("/msvcp140.dll") for name in zipfile.ZipFile(runtime).namelist())
