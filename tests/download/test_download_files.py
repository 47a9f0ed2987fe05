"""Downloads resume, are checked, and never leave a part that passes for the whole."""

import hashlib
import io
import random
import stat
import tarfile
import unicodedata
import zipfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from refeval import UserError
from refeval.download import RemoteFile
from refeval.download.archives import check_zip, unpack, unpack_tar
from refeval.download.http import check_content, fetch
from refeval.download.sources import FromGitHub
from support.file_server import files_in, zipped
from support.sources import write

CHUNK = 1 << 16
CONTENT = random.Random(0).randbytes(10 * CHUNK)


@pytest.fixture
def remote(host):
    return RemoteFile(host.add("big.bin", CONTENT), len(CONTENT), hashlib.sha256(CONTENT).hexdigest())


@pytest.fixture
def target(tmp_path):
    return tmp_path / "big.bin"


def starts(host):
    return [start for _, start in host.fetched]


def test_a_file_is_fetched_once_however_many_ask(host, remote, target):
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: remote.fetch(target).read_bytes(), range(8))) == {CONTENT}
    assert starts(host) == [0]


@pytest.mark.parametrize("statuses", [[404], [503] * 5, []], ids=["missing", "down", "damaged"])
def test_no_error_quotes_the_password_of_a_hubs_mirror(host, remote, target, statuses):
    host.statuses = list(statuses)
    with pytest.raises(UserError, match=r"127\.0\.0\.1") as error:
        RemoteFile(remote.url.replace("://", "://me:hunter2@"), size=1).fetch(target)
    assert "hunter2" not in str(error.value)


def test_a_download_goes_on_after_every_break(host, remote, target):
    host.cut_at = CHUNK
    remote.fetch(target)
    assert files_in(target.parent) == {"big.bin": CONTENT}
    assert starts(host) == list(range(0, len(CONTENT), CHUNK))


def test_a_failed_download_leaves_no_file_and_the_next_run_resumes(host, remote, target):
    host.cut_at, host.start_for = 3 * CHUNK, lambda start: None
    with pytest.raises(UserError, match=r"big.bin could not be fetched from 127.0.0.1.*Run again to resume"):
        remote.fetch(target)
    assert not target.exists()
    host.cut_at, host.start_for, host.fetched = None, lambda start: start, []
    assert remote.fetch(target).read_bytes() == CONTENT
    assert starts(host) == [3 * CHUNK]


@pytest.mark.parametrize(
    ("part", "start_for"),
    [
        pytest.param(CONTENT[:999], lambda start: None, id="the range is ignored"),
        pytest.param(CONTENT[:999], lambda start: start // 2 or None, id="another range is sent"),
        pytest.param(CONTENT, lambda start: start, id="the part is whole"),
        pytest.param(CONTENT + b"more", lambda start: start, id="the part is too long"),
    ],
)
def test_resuming_ends_with_the_right_bytes(host, remote, target, part, start_for):
    write(target.with_name("big.bin.part"), part)
    host.start_for = start_for
    assert fetch(remote.url, target).read_bytes() == CONTENT


def test_a_busy_server_is_asked_again(host, remote, target):
    host.statuses = [503, 429, 408]
    assert remote.fetch(target).read_bytes() == CONTENT


@pytest.mark.parametrize(("status", "requests"), [(404, 1), (403, 1), (500, 5)])
def test_a_refusal_is_reported_with_the_way_round_it(host, remote, target, status, requests):
    host.statuses = [status] * 9
    with pytest.raises(UserError, match=f"HTTP {status}.*`source`"):
        remote.fetch(target)
    assert len(host.fetched) == requests
    assert not target.exists()


@pytest.mark.parametrize(
    ("expected", "check", "cause"),
    [
        ({"size": 5}, None, "655,360 bytes where 5 are expected"),
        ({"sha256": "0" * 64}, None, "SHA-256"),
        ({"git_blob": "0" * 40}, None, "git digest"),
        ({}, check_zip, "not a whole zip"),
    ],
)
def test_a_damaged_file_is_not_kept(remote, target, expected, check, cause):
    with pytest.raises(UserError, match=f"big.bin arrived damaged: .*{cause}"):
        fetch(remote.url, target, check or partial(check_content, **expected))
    assert not any(files_in(target.parent).values())


def link(name):
    member = zipfile.ZipInfo(name)
    member.external_attr = (stat.S_IFLNK | 0o777) << 16
    return member


@pytest.mark.parametrize("member", ["../outside", "a/../../outside", "{tmp}/outside", ".", "link"])
def test_an_archive_cannot_write_outside_its_folder(tmp_path, member):
    member = link(member) if member == "link" else member.format(tmp=tmp_path)
    archive = write(tmp_path / "a.zip", zipped({"fine.txt": "1", member: "../outside"}))
    with pytest.raises(UserError, match=r"a.zip: its member .* points outside"):
        unpack(archive, tmp_path / "folder")
    assert list(files_in(tmp_path)) == ["a.zip"]


def test_a_damaged_member_leaves_no_file_and_unpacking_goes_on_later(tmp_path):
    whole = zipped({"a_val_1": "first", "a_train_1": "unwanted", "a_val_2": "second"})
    with pytest.raises(UserError, match=r"a.zip: the archive is damaged"):
        unpack(write(tmp_path / "a.zip", whole.replace(b"second", b"SECOND")), tmp_path / "out", "*_val_*")
    assert files_in(tmp_path / "out") == {"a_val_1": b"first"}
    unpack(write(tmp_path / "a.zip", whole), tmp_path / "out", "*_val_*")
    assert files_in(tmp_path / "out") == {"a_val_1": b"first", "a_val_2": b"second"}


@pytest.mark.parametrize("form", ["NFC", "NFD"])
def test_utf8_names_are_recognised_without_their_flag(tmp_path, form):
    name = unicodedata.normalize(form, "Brühl.jpg").encode()
    stand_in = "x" * len(name)
    archive = write(tmp_path / "a.zip", zipped({f"deep/{stand_in}": "1"}).replace(stand_in.encode(), name))
    unpack(archive, tmp_path / "out", flat=True)
    assert list(files_in(tmp_path / "out")) == ["Br\u00fchl.jpg"]


def tarred(names):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name in names:
            member = tarfile.TarInfo(name)
            member.size = len(CONTENT)
            archive.addfile(member, io.BytesIO(CONTENT))
    return buffer.getvalue()


def test_a_tar_archive_is_unpacked_into_one_folder(tmp_path):
    unpack_tar(write(tmp_path / "a.tar.gz", tarred(["images/a.jpg", "../b.jpg"])), tmp_path / "out")
    assert [str(path.relative_to(tmp_path)) for path in sorted(tmp_path.rglob("*.jpg"))] == [
        "out/a.jpg",
        "out/b.jpg",
    ]


def test_a_cut_off_tar_archive_does_not_pass_for_unpacked(tmp_path):
    whole = tarred(["a.jpg", "b.jpg"])
    with pytest.raises(UserError, match=r"a\.tar\.gz: the archive is damaged"):
        unpack_tar(write(tmp_path / "a.tar.gz", whole[: -3 * CHUNK]), tmp_path / "out")
    assert not (tmp_path / "out/b.jpg").exists()
    unpack_tar(write(tmp_path / "a.tar.gz", whole), tmp_path / "out")
    assert (tmp_path / "out/b.jpg").read_bytes() == CONTENT


def test_a_file_from_github_must_be_whole_json(host, tmp_path, monkeypatch):
    monkeypatch.setenv("REFEVAL_GITHUB_ENDPOINT", host.url)
    source = FromGitHub("owner/name", "abc", ("rows.json",))
    host.add("owner/name/abc/rows.json", b"[1, 2")
    with pytest.raises(UserError, match="arrived damaged: not valid JSON"):
        source.fetch("any", "test", tmp_path)
    host.add("owner/name/abc/rows.json", b"[1, 2]")
    assert source.fetch("any", "test", tmp_path).revision == "owner/name@abc"


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda content: content[5:], "is damaged"),
        (lambda content: content.replace("é".encode(), b"\xf0."), "is damaged"),
        (lambda content: content.replace("é".encode(), b"\0."), "is damaged"),
        (lambda content: content.replace(b"\x14\x00\x00\x08", b"\x14\x00\x01\x08"), "has a password"),
    ],
)
def test_a_zip_with_a_wrong_offset_a_wrong_name_or_a_password_is_named(tmp_path, damage, cause):
    with zipfile.ZipFile(archive := tmp_path / "images.zip", "w") as written:
        written.writestr("é.txt", "some text")
    archive.write_bytes(damage(archive.read_bytes()))
    with pytest.raises(UserError, match=rf"images\.zip: the archive {cause}"):
        unpack(archive, tmp_path / "out")
