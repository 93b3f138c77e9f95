"""Safe names and atomic writes."""

import logging
import os
import time
from unittest.mock import Mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tilingqc as tq
from tilingqc.archive.storage import make_safe_name, publish_directory


@given(st.text() | st.sampled_from(["..", ".", "a/b", "CON", "nul.txt", "index.html", "_demo"]))
def test_safe_name_is_one_portable_path_component(name):
    safe_name = make_safe_name(name)
    assert safe_name[0] not in "._-"
    assert not set(safe_name) & set('/\\:*?"<>|{} \0')
    assert safe_name.lower() not in ("con", "nul.txt", "index.html")
    assert len(safe_name.encode()) < 255


@pytest.mark.parametrize("name", ["007", "2024_01", "run-42"])
def test_safe_name_preserves_portable_name(name):
    assert make_safe_name(name) == name


def test_safe_names_of_similar_names_are_distinct():
    assert len({make_safe_name(name) for name in ("a/b", "a b", "a-b")}) == 3


def test_publishing_to_existing_directory_raises_and_preserves_content(tmp_path):
    publish_directory(tmp_path, tmp_path / "batch/run", {"a.txt": b"first"})
    with pytest.raises(tq.InputError):
        publish_directory(tmp_path, tmp_path / "batch/run", {"a.txt": b"second"})
    assert (tmp_path / "batch/run/a.txt").read_bytes() == b"first"


def test_publishing_logs_the_directory(tmp_path, caplog):
    with caplog.at_level(logging.INFO, "tilingqc.archive"):
        publish_directory(tmp_path, tmp_path / "batch/run", {"a.txt": b""})
    assert caplog.messages == [f"Wrote {tmp_path / 'batch/run'} with a.txt"]


def test_rename_is_retried_after_transient_permission_error(tmp_path, monkeypatch):
    real_replace = os.replace

    def fail_once(*_):
        monkeypatch.setattr(os, "replace", real_replace)
        raise PermissionError(13, "Access is denied")

    monkeypatch.setattr(os, "replace", fail_once)
    publish_directory(tmp_path, tmp_path / "batch/run", {"a": b"content"})
    assert (tmp_path / "batch/run/a").read_bytes() == b"content"


def test_persistent_permission_error_raises_after_two_seconds_of_retries(tmp_path, monkeypatch):
    delays = []
    monkeypatch.setattr(time, "sleep", delays.append)
    monkeypatch.setattr(os, "replace", Mock(side_effect=PermissionError(13, "Access is denied")))
    with pytest.raises(tq.InputError, match="Access is denied"):
        publish_directory(tmp_path, tmp_path / "batch/run", {"a": b"content"})
    assert sum(delays) == pytest.approx(2)


def test_publishing_removes_only_staging_directories_older_than_a_day(tmp_path):
    for name, age_hours in [("stale", 25), ("active", 23)]:
        directory = tmp_path / ".incoming" / name
        directory.mkdir(parents=True)
        modified_at = time.time() - age_hours * 3600
        os.utime(directory, (modified_at, modified_at))
    publish_directory(tmp_path, tmp_path / "batch/run", {"a": b""})
    assert [path.name for path in (tmp_path / ".incoming").iterdir()] == ["active"]
