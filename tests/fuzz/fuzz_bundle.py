"""Fuzz `refeval verify`: `python tests/fuzz/fuzz_bundle.py -max_total_time=600 -timeout=10`.

Needs `pip install atheris`. A `UserError` or a verdict is the right end; any other exception is a find, and
so is a changed file of samples or answers that passes.
"""

import contextlib
import sys
import tempfile
import zipfile
from pathlib import Path

import atheris
from damaging import damaged

with atheris.instrument_imports(include=["refeval"]):
    from refeval.core.errors import UserError
    from refeval.store.verifying import verify_bundle

GOOD = Path(__file__).parents[1] / "stored/bundle-1.zip"
with zipfile.ZipFile(GOOD) as archive:
    FILES = {name: archive.read(name) for name in archive.namelist() if name != "README.txt"}


def check(data):
    choices, files = atheris.FuzzedDataProvider(data), dict(FILES)
    name = choices.PickValueInList([*files, None])
    if name is None:
        BUNDLE.write_bytes(damaged("", GOOD.read_bytes(), choices))
    else:
        for _ in range(choices.ConsumeIntInRange(1, 3)):
            files[name] = damaged(name, files[name], choices)
        with zipfile.ZipFile(BUNDLE, "w") as written:
            for member, content in files.items():
                written.writestr(member, content)
    with contextlib.suppress(UserError):
        (verdict,) = verify_bundle(BUNDLE)
        assert verdict.state != "reproduced" or name == "manifest.json" or files == FILES


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        BUNDLE = Path(folder, "bundle.zip")
        atheris.Setup([*sys.argv, "-max_len=64", "-len_control=0"], check)
        atheris.Fuzz()
