import sys

from refeval.backends.local import prepare_environment


def test_packages_of_another_python_are_hidden_from_transformers(monkeypatch):
    own, other = (f"/env/lib/python3.{sys.version_info.minor + step}/site-packages" for step in (0, 1))
    monkeypatch.setattr(sys, "path", ["/project", own, other])
    monkeypatch.setenv("OMP_WAIT_POLICY", "ACTIVE")
    prepare_environment()
    assert sys.path == ["/project", own]
