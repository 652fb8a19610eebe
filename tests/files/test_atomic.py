"""A file is replaced whole, with its permissions, or not at all."""

import os
import stat

import pytest

from certify import InputError
from certify.files.atomic import replacing, write_all

posix = pytest.mark.skipif(os.name != "posix", reason="modes and links")


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@posix
@pytest.mark.parametrize("old", [0o600, 0o640, 0o666, 0o444])
def test_the_mode_is_kept_and_the_draft_is_no_more_open(tmp_path, old):
    path = tmp_path / "model.npz"
    path.write_bytes(b"old")
    path.chmod(old)
    os.utime(path, (0, 0))
    with replacing(path) as file:
        assert {mode(each) for each in tmp_path.iterdir()} == {old}
        file.write(b"new")
    assert (mode(path), path.read_bytes()) == (old, b"new")
    assert path.stat().st_mtime > 0


@posix
def test_a_new_file_has_the_usual_mode(tmp_path):
    (tmp_path / "usual").touch()
    write_all({tmp_path / "new": b""})
    assert mode(tmp_path / "new") == mode(tmp_path / "usual")


@posix
def test_a_link_is_written_through_and_a_loop_is_refused(tmp_path):
    (tmp_path / "latest").symlink_to("v1")
    write_all({tmp_path / "latest": b"new"})
    assert (tmp_path / "v1").read_bytes() == b"new"
    (tmp_path / "loop").symlink_to("loop")
    with pytest.raises(InputError, match="not a regular file"):
        write_all({tmp_path / "loop": b""})


@pytest.mark.parametrize("name", ["absent/file", "x" * 300, "."], ids=["folder", "long", "dot"])
def test_an_unwritable_path_is_refused_and_nothing_is_left(tmp_path, name):
    with pytest.raises(InputError, match="Cannot write"):
        write_all({tmp_path / name: b"new"})
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("unlucky", ["a", "b"])
def test_a_full_disk_replaces_none_of_several_files(tmp_path, monkeypatch, unlucky):
    contents = {tmp_path / "a": b"1", tmp_path / "b": b"22"}

    def fsync(descriptor):
        if os.fstat(descriptor).st_size == len(contents[tmp_path / unlucky]):
            raise OSError(28, "No space left on device")

    write_all(dict.fromkeys(contents, b"old"))
    monkeypatch.setattr("os.fsync", fsync)
    with pytest.raises(InputError, match=f"{unlucky}: No space"):
        write_all(contents)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old", b"old"]
