import os

import pytest

from slurm_hooks.node import marks

BEGIN, NOW = 1_700_000_000, 1_700_001_000


def read(path, cursor=None):
    said, after = marks.read_new(path, cursor or marks.Cursor(), BEGIN, NOW)
    return {*said.marks, *said.progress}, after


def write(path, content, mode="wb", at=BEGIN + 100):
    with path.open(mode) as file:
        file.write(content)
    os.utime(path, (at, at))
    return path


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"ready\n", {(BEGIN + 100, "ready")}),
        (b" Checkpoint 1700000050.5\r\n", {(BEGIN + 50, "checkpoint")}),
        (b"checkpoint 9999999999\n", {(BEGIN + 100, "checkpoint")}),
        (b"progress 12\n", {(BEGIN + 100, 12, "steps", None)}),
        (b"progress 1e6 tokens 6e+09 @1700000050", {(BEGIN + 50, 1e6, "tokens", 6e9)}),
        (b"progress nan\nprogress -1\nprogress 1e999", set()),
        (b"checkpoint 1600000000\n", set()),
        (b"\xff\0junk\nready now\nservice", {(BEGIN + 100, "service")}),
    ],
)
def test_lines(tmp_path, content, expected):
    assert read(write(tmp_path / "1", content))[0] == expected


@pytest.mark.parametrize("mode", ["wb", "ab"])
def test_a_second_checkpoint_counts_whether_appended_or_written_over(tmp_path, mode):
    _, cursor = read(write(tmp_path / "1", b"checkpoint\n"))
    assert read(tmp_path / "1", cursor)[0] == set()
    write(tmp_path / "1", b"checkpoint\n", mode, at=BEGIN + 200)
    assert read(tmp_path / "1", cursor)[0] == {(BEGIN + 200, "checkpoint")}


def test_a_flood_is_cut_short_and_stores_little(tmp_path):
    lines = b"".join(b"checkpoint %d\n" % (BEGIN + n % 900) for n in range(100_000))
    found, _ = read(write(tmp_path / "1", lines))
    assert found == {(BEGIN, "checkpoint"), (BEGIN + 899, "checkpoint")}
    assert (tmp_path / "1").stat().st_size == 0


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_a_link_is_neither_read_nor_emptied(tmp_path, link):
    target = write(tmp_path / "other", b"ready\n" * 20_000)
    link(target, tmp_path / "1")
    assert read(tmp_path / "1")[0] == set()
    assert target.stat().st_size == 120_000


def test_a_pipe_does_not_block(tmp_path):
    os.mkfifo(tmp_path / "1")
    assert read(tmp_path / "1")[0] == set()


@pytest.mark.parametrize("words", [["ready"], ["nonsense"], [], ["--now"]])
@pytest.mark.parametrize("job", [None, "7"])
def test_the_command_never_fails_a_job(gpueff, words, job):
    environment = {"SLURM_JOB_ID": job, "GPUEFF_RUN_DIR": str(gpueff.folder / "absent")}
    assert gpueff("mark", *words, env=environment).stdout == ""
