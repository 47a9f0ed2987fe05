"""The benchmarks that come from a plain address or by hand, and their images."""

import base64
import dataclasses
import hashlib
import shutil

import pytest

from refeval import UserError
from refeval.benchmarks import BENCHMARKS
from refeval.benchmarks.base import Counts
from refeval.benchmarks.prepare import download_split, prepare_split
from refeval.cli import main
from refeval.download import RemoteFile
from refeval.download.images import download_images
from support import sources
from support.file_server import files_in, zipped
from support.scoring import samples_of, split_of


@pytest.fixture(autouse=True)
def working_folder(host, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def downloaded(*arguments, **settings):
    split = split_of(*arguments, **settings)
    return prepare_split(split, download_split(split))


def redirect(monkeypatch, benchmark, remote, partition="default"):
    downloads = BENCHMARKS[benchmark].downloads
    monkeypatch.setitem(downloads, partition, dataclasses.replace(downloads[partition], remote=remote))


def test_gseval_is_the_file_that_the_pin_describes(host, shared, monkeypatch):
    data = shared / "data/gseval"
    url = host.add("gseval.jsonl", (data / "GroundingSuite-Eval.jsonl").read_bytes())
    redirect(
        monkeypatch, "gseval", dataclasses.replace(BENCHMARKS["gseval"].downloads["default"].remote, url=url)
    )
    summary = downloaded("gseval").summary
    assert (summary.samples, summary.revision, summary.warnings) == (3715, url, [])
    assert host.requests == ["/gseval.jsonl"]


def test_a_download_without_the_known_counts_is_refused(host, tmp_path, monkeypatch):
    content = (sources.gseval(tmp_path / "built") / "GroundingSuite-Eval.jsonl").read_bytes()
    remote = RemoteFile(host.add("gseval.jsonl", content), sha256=hashlib.sha256(content).hexdigest())
    redirect(monkeypatch, "gseval", remote)
    with pytest.raises(UserError, match=r"Eval.jsonl holds 9 expressions, but the split test has 3,715"):
        downloaded("gseval")


def test_googles_partition_comes_from_the_zip(host, tmp_path, monkeypatch):
    built = sources.refer(tmp_path / "built", "google")
    shutil.rmtree(built / "train2014")
    url = host.add("refcocog.zip", zipped(files_in(built, "refcocog/")))
    redirect(monkeypatch, "refcocog", RemoteFile(url), "google")
    monkeypatch.setitem(BENCHMARKS["refcocog"].partitions["google"], "val", Counts(12, 6))
    prepared = downloaded("refcocog", partition="google", task="mask")
    assert (prepared.summary.partition, prepared.summary.full_size) == ("google", 12)
    # Only prepared, so nothing asks this host.
    assert prepared.samples[0].url == f"http://images.cocodataset.org/train2014/{sources.coco_name(1)}"
    assert split_of("refcocog", partition="google").may_fetch_images


def test_only_clevrs_val_is_unpacked_and_it_serves_the_diagnostics_too(host, tmp_path, monkeypatch):
    members = files_in(sources.clevr(tmp_path / "built"), "clevr_ref+_1.0/")
    members["clevr_ref+_1.0/images/train/CLEVR_train_000000.png"] = b"not needed"
    redirect(monkeypatch, "clevr-ref+", RemoteFile(host.add("clevr.zip", zipped(members))))
    val, false_premise = (
        downloaded("clevr-ref+", task="mask"),
        downloaded("clevr-ref+", split="false-premise"),
    )
    assert len(download_images([*val.samples, *false_premise.samples])) == 3
    assert not list(tmp_path.rglob("*train*"))
    assert host.requests == ["/clevr.zip"]
    # Its count is an estimate, which is no reason to refuse so large a download.
    assert "holds 12 expressions, but the split val has 150,000" in val.summary.warnings[0]


@pytest.mark.parametrize(
    ("name", "build"), [("refcocom", sources.refcocom), ("screenspot", sources.screenspot)]
)
def test_what_is_fetched_by_hand_is_named_and_then_found(tmp_path, name, build):
    with pytest.raises(UserError, match=f"must be fetched by hand.*https://drive.google.com/.*data/{name}"):
        downloaded(name)
    build(tmp_path / "data" / name)
    assert len(download_images(downloaded(name).samples)) == 3


@pytest.fixture
def coco(host):
    for image in sources.IMAGES:
        host.add(f"coco/{sources.coco_name(image)}", sources.image_bytes(image))
    return f"{host.url}/coco"


def test_only_needed_images_are_fetched_and_benchmarks_share_them(host, coco, tmp_path):
    refer, grefcoco = sources.refer(tmp_path / "refer"), sources.grefcoco(tmp_path / "grefcoco")
    names = list(map(sources.coco_name, sources.IMAGES))
    download_images(samples_of("refcoco", refer, "val", images=coco, limit=1))
    assert len(host.fetched) == 1
    download_images(samples_of("refcoco", refer, "val", images=coco))
    assert host.fetched_names() == names[:2]
    download_images(samples_of("grefcoco", grefcoco, "val", images=coco))
    assert host.fetched_names() == names
    assert files_in(tmp_path / "resources/images/train2014") == files_in(refer / "train2014")


@pytest.mark.parametrize(
    "content", [b"<html>Sign in</html>", sources.image_bytes(3)[:2000]], ids=["page", "cut"]
)
def test_what_is_no_whole_image_is_not_kept(host, coco, tmp_path, content):
    host.add(f"coco/{sources.coco_name(3)}", content)
    with pytest.raises(UserError, match=r"3.jpg arrived damaged: (not an image|the image cannot be read)"):
        download_images(samples_of("refcoco", sources.refer(tmp_path / "refer"), "testA", images=coco))
    assert not any(files_in(tmp_path / "resources").values())


def test_a_mirrors_password_is_refused_and_reaches_no_file(coco, tmp_path, capsys):
    source, mirror = sources.refer(tmp_path / "refer"), coco.replace("://", "://me:hunter2@")
    flags = ["--backend", "baseline", "--model", "whole-image", "--datasets", "refcoco", "--splits", "val"]
    assert main(["eval", *flags, "--source", str(source), "--images", mirror])
    printed = "".join(capsys.readouterr())
    assert "~/.netrc" in printed
    assert "hunter2" not in printed
    assert not any(b"hunter2" in content for content in files_in(tmp_path).values())


def test_a_password_in_the_github_endpoint_is_refused(host, monkeypatch):
    monkeypatch.setenv("REFEVAL_GITHUB_ENDPOINT", host.url.replace("://", "://me:hunter2@"))
    with pytest.raises(UserError, match=r"^REFEVAL_GITHUB_ENDPOINT: the URL holds a password"):
        downloaded("osworld-g")


def test_a_mirrors_password_comes_from_netrc(host, coco, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login me password hunter2\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    download_images(samples_of("refcoco", sources.refer(tmp_path / "refer"), "val", images=coco, limit=1))
    assert host.authorizations == {"Basic " + base64.b64encode(b"me:hunter2").decode()}


@pytest.mark.parametrize("name", ["../outside.jpg", "/outside.jpg"])
def test_an_images_name_cannot_lead_out_of_the_cache(coco, tmp_path, name):
    path = sources.humanref(tmp_path / "built") / "annotations.jsonl"
    sources.write(path, [{**row, "image_name": name} for row in sources.read(path)])
    with pytest.raises(UserError, match=r"annotations.jsonl: the image .* lies outside its folder"):
        samples_of("humanref", path, images=coco)
