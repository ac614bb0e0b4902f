"""An index's file. The Rust suite fuzzes it, and reads the same fixture."""

import errno
import os
import pickle
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from safetensors import safe_open

from tercet import Index

FIXTURE = Path(__file__).parent / "data/index-format-1.safetensors"
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="uses pipes, links or resource limits")
both_ways = pytest.mark.parametrize("mmap", [False, True])


def fixture_index():
    y = np.array([[0, 0], [1, 5], [9, 1], [4, 4], [2, 7]], "f4")
    index = Index(y, p=1, w=[1, 2], boxsize=[10, np.inf])
    index.remove([1, 4])
    return index


@both_ways
def test_format_1_is_read(mmap):
    index = Index.load(FIXTURE, mmap=mmap)
    assert (index.shape, index.dtype, index.metric, index.p) == ((5, 2), np.float32, "minkowski", 1)
    distances, indices = index.nearest([0.5, 1], 4)
    assert (distances.tolist(), indices.tolist()) == ([1.5, 2.5, 9.5, np.inf], [2, 0, 3, -1])
    assert index.add([3, 3]) == 5


def test_format_1_is_written(tmp_path):
    fixture_index().save(os.fsencode(tmp_path / "a"))
    assert (tmp_path / "a").read_bytes() == FIXTURE.read_bytes()


def test_the_crate_has_the_same_fixture():
    assert (
        FIXTURE.parents[2] / "crates/tercet/tests/data" / FIXTURE.name
    ).read_bytes() == FIXTURE.read_bytes()


def test_the_file_is_as_the_manual_says():
    with safe_open(FIXTURE, "np") as file:
        options, names = file.metadata(), file.keys()
        tensors = {name: file.get_tensor(name) for name in names}
    assert options == {"tercet_index_format": "1", "metric": "minkowski", "p": "1.0", "next_number": "5"}
    assert tensors.pop("checksum").view("<u4") == zlib.crc32(FIXTURE.read_bytes()[:-4])
    assert {name: (values.dtype, values.tolist()) for name, values in tensors.items()} == {
        "parameter": ("f8", [1, 2]),
        "boxsize": ("f8", [10, np.inf]),
        "numbers": ("i8", [0, 2, 3]),
        "rows": ("f4", [[0, 0], [9, 1], [4, 4]]),
    }


@both_ways
def test_a_damaged_or_newer_file_is_refused(tmp_path, mmap):
    whole, path = FIXTURE.read_bytes(), tmp_path / "a"
    flipped = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in range(len(whole))]
    for damaged in [*flipped, *(whole[:end] for end in range(0, len(whole), 7)), whole + b"\0"]:
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match="the file is damaged"):
            Index.load(path, mmap)
    path.write_bytes(whole.replace(b'format":"1"', b'format":"2"'))
    with pytest.raises(ValueError, match="has format 2, but"):
        Index.load(path, mmap)


def test_a_damaged_pickle_is_refused():
    stored = pickle.dumps(fixture_index())
    assert b"tercet._" not in stored
    with pytest.raises(ValueError, match="checksum"):
        pickle.loads(stored.replace(b'"p":"1.0"', b'"p":"3.0"'))


@on_linux
@both_ways
def test_a_huge_file_of_another_kind_is_refused_unread(tmp_path, mmap):
    with open(tmp_path / "a", "wb") as file:
        file.truncate(2**40)
    with pytest.raises(ValueError, match="no tercet index"):
        Index.load(tmp_path / "a", mmap)


@on_linux
@pytest.mark.parametrize("call", [Index.load, lambda path: Index.load(path, True), Index([[1]]).save])
def test_the_systems_errors_are_pythons(tmp_path, call):
    os.mkfifo(tmp_path / "pipe")
    for path, error, number in [
        (tmp_path / "no/file", FileNotFoundError, errno.ENOENT),
        (tmp_path, IsADirectoryError, errno.EISDIR),
    ]:
        with pytest.raises(error) as raised:
            call(path)
        assert (raised.value.args, raised.value.filename) == ((number, os.strerror(number)), str(path))
    with pytest.raises(OSError, match="not a regular file"):
        call(tmp_path / "pipe")


@on_linux
def test_a_mapped_index_may_replace_its_own_file_through_a_link(tmp_path, rng):
    y, path, link = rng.random((500, 40)), tmp_path / "a", tmp_path / "link"
    Index(y).save(path)
    link.symlink_to(path)
    index, before = Index.load(link, mmap=True), path.read_bytes()
    index.remove(range(400))
    index.add(y[:2])
    assert path.read_bytes() == before
    index.save(link)
    assert link.is_symlink()
    for each in index, Index.load(path):
        assert_array_equal(each.rows(each.numbers()), np.r_[y[400:], y[:2]])


@on_linux
def test_a_failed_save_leaves_the_old_file(fresh_python, tmp_path):
    path = tmp_path / "a"
    fixture_index().save(path)
    code = f"""
        import resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))
        try:
            tercet.Index(np.eye(99)).save({str(path)!r})
        except OSError as error:
            print(error.errno)
    """
    assert fresh_python(code) == str(errno.EFBIG)
    assert ([*tmp_path.iterdir()], path.read_bytes()) == ([path], FIXTURE.read_bytes())
