"""The contract that every back end keeps."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from plugat_service.storage import s3
from plugat_service.storage.store import now, open_keys


@pytest.fixture
def keys(location):
    keys = open_keys(location)
    keys.prepare()
    return keys


def listed(keys, prefix=""):
    return [entry.key for entry in keys.list(prefix)]


@pytest.mark.parametrize("content", [b"", b"\x00\xff\r\n", bytes(range(256)) * 20_000], ids=len)
def test_what_is_put_comes_back_as_bytes_in_part_or_as_a_file(keys, content, tmp_path):
    (tmp_path / "given").write_bytes(content)
    keys.put("a/bytes", b"what it replaces")

    keys.put("a/bytes", content)
    keys.put("a/file", tmp_path / "given")
    (tmp_path / "given").unlink()

    for name in ("bytes", "file"):
        assert keys.get(f"a/{name}") == content
        assert keys.get(f"a/{name}", max_bytes=3) == content[:3]
        assert keys.fetch_to(f"a/{name}", tmp_path / name)
        keys.delete(f"a/{name}")
        assert (tmp_path / name).read_bytes() == content


def test_an_absent_key_is_no_error(keys, tmp_path):
    keys.put("a/b", b"x")

    for key in ("absent", "absent/too", "a/b/c"):
        keys.delete(key)
        assert (keys.get(key), keys.fetch_to(key, tmp_path / "out")) == (None, False)
        assert (keys.list(key), keys.folders(f"{key}/")) == ([], [])
    assert (listed(keys), (tmp_path / "out").exists()) == (["a/b"], False)


def test_of_many_who_claim_a_key_one_wins_even_with_the_same_content(keys):
    with ThreadPoolExecutor(8) as pool:
        for round_ in range(10):
            contents = [b"%d" % (n % 2) for n in range(8)]
            won = list(pool.map(keys.put_if_absent, [f"round/{round_}/key"] * 8, contents))

            assert won.count(True) == 1
            assert keys.get(f"round/{round_}/key") == contents[won.index(True)]
    keys.delete("round/0/key")
    assert keys.put_if_absent("round/0/key", b"again")


def test_a_listing_is_whole_and_sorted_across_pages(keys, monkeypatch):
    monkeypatch.setattr(s3, "_PAGE_KEYS", 3)
    names = [f"a/{n}/x" for n in range(11)] + ["a/p@1", "a/p.q@2", "a/é +%2F", "a/1/y/z", "ab"]
    for name in names:
        keys.put(name, name.encode())

    assert listed(keys) == sorted(names)
    assert listed(keys, "a/1") == ["a/1/x", "a/1/y/z", "a/10/x"]
    assert listed(keys, "a/p@") == ["a/p@1"]
    assert keys.folders("a/") == sorted(map(str, range(11)))
    [entry] = keys.list("ab")
    assert entry.bytes == 2
    assert abs(entry.written_at - now()) < timedelta(minutes=1)


def test_stores_side_by_side_share_nothing(keys, location):
    neighbour = open_keys(f"{location}2")
    neighbour.prepare()
    neighbour.put("key", b"theirs")

    assert (keys.get("key"), keys.list("")) == (None, [])


def test_writes_and_deletions_in_one_folder_do_not_disturb_each_other(keys):
    def churn(name):
        for _ in range(25):
            assert keys.put_if_absent(f"a/b/{name}", b"x")
            assert keys.get(f"a/b/{name}") == b"x"
            keys.delete(f"a/b/{name}")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(churn, range(4)))

    assert keys.list("") == []


@pytest.mark.parametrize("key", ["../out", "/etc/passwd", "a//b", "a/./b", "", "a\0"])
def test_no_key_leads_out_of_the_store(keys, key):
    with pytest.raises(ValueError, match="not a key"):
        keys.put(key, b"x")
