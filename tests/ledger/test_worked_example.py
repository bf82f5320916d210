import pytest

KEYS = ("allocated", "unused", "idle", "cold_start", "lost", "kept")
WINDOW = "--since", "2026-03-02T08:00", "--until", "2026-03-02T16:00", "--gpus", 16


def row(view):
    return [view["hours"][key] for key in KEYS]


def test_its_table(example):
    attempts = [a for job in (101, 102, 103) for a in example.json("job", job)["attempts"]]
    assert [row(attempt) for attempt in attempts] == [
        pytest.approx([24, 0, 0, 2.0, 19.2, 2.8]),
        pytest.approx([8, 0, 0, 2.0, 0, 6.0]),
        pytest.approx([48, 16, 0, 8.4, 0, 23.6]),
        pytest.approx([16, 0, 3.2, 2.0, 0, 10.8]),
    ]
    assert [attempt["kind"] for attempt in attempts] == ["batch", "batch", "batch", "service"]


def test_its_report(example):
    report = example.json("report", *WINDOW)
    assert row(report) == pytest.approx([96, 16, 3.2, 14.4, 19.2, 43.2])
    keys = "allocation", "activity", "reliability", "cold_start", "effective"
    assert [report["factors"][key] for key in keys] == pytest.approx(
        [0.75, 0.8, 0.75, 0.75, 0.3375]
    )
    assert report["by_state"]["COMPLETED"]["attempts"] == 2
    assert report["by_user"]["u1"]["attempts"] == 2
    assert report["factors"]["reliability_by_count"] == 0.75
    assert "33.75%" in example("report", *WINDOW).stdout
