"""The file that holds a saved model: who may read it, and what a damaged or swollen one can cost."""

import io
import os
import stat
import struct
import tracemalloc
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import close, simulated

import gamformula as gf

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
as_root = pytest.mark.skipif(os.name != "posix" or os.geteuid() != 0, reason="only root can give a file away")
SWOLLEN = 40 * 10**6


@pytest.fixture(scope="module")
def fit():
    return gf.gam("y ~ s(x, k=5) + g", simulated())


@pytest.fixture
def path(fit, tmp_path):
    fit.save(tmp_path / "mine.gam")
    return tmp_path / "mine.gam"


@pytest.fixture
def umask():
    usual = os.umask(0o022)
    yield os.umask
    os.umask(usual)


def mode(path):
    return stat.S_IMODE(os.stat(path).st_mode)


@posix
@pytest.mark.parametrize("mask", [0o077, 0o022, 0o002])
def test_a_new_file_follows_the_umask(fit, tmp_path, umask, mask):
    umask(mask)
    fit.save(tmp_path / "new")
    assert mode(tmp_path / "new") == 0o666 & ~mask


@posix
@pytest.mark.parametrize("rights", [0o600, 0o640, 0o664, 0o400])
def test_a_replaced_file_keeps_its_rights_from_its_creation_on(fit, path, umask, monkeypatch, rights):
    seen, usual_open = [], os.open

    def watched_open(*arguments, **named):
        descriptor = usual_open(*arguments, **named)
        seen.append(mode(descriptor))
        return descriptor

    path.chmod(rights)
    os.utime(path, (0, 0))
    monkeypatch.setattr(os, "open", watched_open)
    monkeypatch.setattr(os, "fsync", lambda descriptor: seen.append(mode(descriptor)))
    fit.save(path)
    assert seen == [0o600, rights]
    assert mode(path) == rights
    assert path.stat().st_mtime > 0


@as_root
def test_a_replaced_file_keeps_its_owner_and_group(fit, path):
    os.chown(path, 1234, 5678)
    fit.save(path)
    assert (path.stat().st_uid, path.stat().st_gid) == (1234, 5678)


@as_root
@pytest.mark.parametrize(("before", "after"), [(0o660, 0o600), (0o664, 0o644), (0o604, 0o600)])
def test_another_group_gains_nothing(fit, path, monkeypatch, before, after):
    def not_a_member(*arguments):
        raise PermissionError

    os.chown(path, -1, 5678)
    path.chmod(before)
    monkeypatch.setattr(os, "chown", not_a_member)
    fit.save(path)
    assert mode(path) == after


@posix
def test_a_link_is_followed(path, data):
    path.chmod(0o600)
    (link := path.with_name("latest")).symlink_to(path.name)
    gf.lm("y ~ z", data).save(link)
    assert link.is_symlink()
    assert (mode(path), gf.load(path).formula) == (0o600, "y ~ z")


@posix
def test_a_pipe_stays_a_pipe(fit, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with ThreadPoolExecutor(1) as pool:
        pool.submit(fit.save, pipe)
        close(gf.load(pipe).coef, fit.coef, 0)
    assert pipe.is_fifo()


@posix
@pytest.mark.parametrize("name", ["absent/model", "mine.gam/model", "folder", "loop"])
def test_an_impossible_path_is_named_and_nothing_is_left(fit, path, name):
    path.with_name("folder").mkdir()
    path.with_name("loop").symlink_to("loop")
    with pytest.raises(OSError, match=f"could not be saved.*{name}"):
        fit.save(path.parent / name)
    assert sorted(os.listdir(path.parent)) == ["folder", "loop", "mine.gam"]


def test_an_interrupted_save_loses_nothing(fit, path, monkeypatch):
    def interrupt(descriptor):
        raise KeyboardInterrupt

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        fit.save(path)
    assert (os.listdir(path.parent), path.read_bytes()) == (["mine.gam"], before)


def repack(path, changes, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path) as file:
        entries = {name: file.read(name) for name in file.namelist()}
    with zipfile.ZipFile(path, "w", method) as file:
        for name, content in entries.items():
            file.writestr(name, changes.get(name, bytes)(content))


def npy(shape, descr="<f8", content=b""):
    header = {"descr": descr, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(buffer := io.BytesIO(), header)
    return buffer.getvalue() + content


def assert_refused_cheaply(path, cause):
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=rf"mine\.gam.*{cause}"):
            gf.load(path)
        assert tracemalloc.get_traced_memory()[1] < SWOLLEN / 10
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("model.json", lambda text: text + b" " * SWOLLEN, "40 MB.*limit.*16 MB"),
        ("model.json", lambda text: b"[" * 10**5, "damaged"),
        ("model.json", lambda text: text.replace(b'"version": 2', b'"version": "2"'), "damaged"),
        ("arrays/0.npy", lambda _: npy((SWOLLEN // 8,), content=bytes(SWOLLEN)), "limit"),
        ("arrays/0.npy", lambda _: npy((10**9,)), "does not hold"),
        ("arrays/0.npy", lambda _: npy((10**30, 10**30)), "does not hold"),
        ("arrays/0.npy", lambda _: npy((10**12,), "|V0"), "does not hold"),
        ("arrays/0.npy", lambda _: npy((-1, -1), content=bytes(8)), "damaged"),
        ("arrays/0.npy", lambda array: array + bytes(8), "does not hold"),
        ("arrays/0.npy", lambda array: array.replace(b")", b"(", 1), "damaged"),
        ("arrays/0.npy", lambda array: array[:6] + b"\2\0\xff\xff\xff\x7f", "damaged"),
        ("arrays/0.npy", lambda _: b"", "damaged"),
    ],
)
def test_a_swollen_or_damaged_entry_is_refused(path, name, change, cause):
    repack(path, {name: change})
    assert_refused_cheaply(path, cause)


def test_many_modest_entries_count_together(path):
    swollen = npy((SWOLLEN // 32,), content=bytes(SWOLLEN // 4))
    repack(path, {f"arrays/{number}.npy": lambda _: swollen for number in range(4)})
    assert_refused_cheaply(path, "limit")


@pytest.mark.parametrize("method", [zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2])
def test_an_entry_that_understates_its_size_is_refused(path, method):
    repack(path, {"model.json": lambda text: text + b" " * SWOLLEN}, method)
    packed = bytearray(path.read_bytes())
    struct.pack_into("<I", packed, packed.index(b"PK\1\2") + 24, 1000)  # the first entry's unpacked size
    path.write_bytes(packed)
    assert_refused_cheaply(path, "damaged")


def test_a_file_cut_anywhere_is_refused(path):
    whole = path.read_bytes()
    for length in range(2, len(whole), 97):
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match=r"mine\.gam is truncated"):
            gf.load(path)


def test_a_model_that_is_mostly_zeros_loads_and_stays_small(data, tmp_path):
    zeros = np.zeros(SWOLLEN // 8)
    fit = gf.lm("y ~ I(x + max(zeros))", data, env={"zeros": zeros})
    fit.save(path := tmp_path / "model")
    with zipfile.ZipFile(path) as file:
        assert sum(entry.file_size for entry in file.infolist()) > 100 * path.stat().st_size
    close(gf.load(path).predict(data), fit.fitted)


def test_a_model_that_compresses_beyond_the_limit_loads(data, tmp_path):
    data["long"] = data.g.map({level: level * 6 * 10**6 for level in "abc"})
    fit = gf.lm("y ~ long", data)
    fit.save(tmp_path / "model")
    close(gf.load(tmp_path / "model").coef, fit.coef, 0)
