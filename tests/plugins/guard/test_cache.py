"""Built tables are kept on disk, and nothing that happens to the cache changes a guard."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest

from plugat.guard.building import cache


@pytest.fixture
def build(guard, monkeypatch, tmp_path):
    """Stands in for the slow builder, beside an empty cache."""
    builder = mock.Mock(return_value=guard.speller.tables.blob)
    monkeypatch.setattr(cache, "build_tables", builder)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return builder


def in_a_new_process(languages=("en",)):
    return cache.standard_tables.__wrapped__(languages).blob


def test_each_choice_of_languages_is_built_once(build):
    for languages in [("en",), ("de", "en"), ("en",), ("de", "en")]:
        assert in_a_new_process(languages) == build.return_value

    assert build.call_args_list == [mock.call(("en",)), mock.call(("de", "en"))]


@pytest.mark.parametrize(
    "damage", [lambda blob: b"", lambda blob: blob[:-1], lambda blob: blob[:9999] + b"????" + blob[10003:]]
)
def test_a_damaged_file_is_replaced(build, tmp_path, damage):
    in_a_new_process()
    (file,) = (tmp_path / "cache/plugat").iterdir()
    file.write_bytes(damage(file.read_bytes()))

    assert in_a_new_process() == build.return_value == file.read_bytes()


def test_a_folder_that_cannot_be_written_is_harmless(build, tmp_path):
    (tmp_path / "cache").write_text("a file is in the way")

    assert in_a_new_process() == build.return_value


def test_builders_that_race_leave_one_whole_file(build, tmp_path):
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(in_a_new_process, [("en",)] * 8)) == {build.return_value}

    assert [file.read_bytes() for file in (tmp_path / "cache/plugat").iterdir()] == [build.return_value]


@pytest.mark.parametrize("name", ["building/weights.json", "building/tables.py", "language.py", "tables.py"])
def test_a_change_to_the_builder_builds_again(build, monkeypatch, tmp_path, name):
    copy = shutil.copytree(cache._BUILDING.parent, tmp_path / "guard")
    monkeypatch.setattr(cache, "_BUILDING", copy / "building")
    in_a_new_process()
    (copy / name).write_text("changed")

    in_a_new_process()

    assert build.call_count == 2


def test_an_upgraded_dictionary_builds_again(build, monkeypatch):
    in_a_new_process()
    monkeypatch.setattr(cache, "version", lambda package: "99")

    in_a_new_process()

    assert build.call_count == 2
