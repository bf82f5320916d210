import csv
import io

import pytest

from tests.browser import dom
from tests.records import job, readings, sacct

CONTROL = "\x1b[2J\x07\u202e\x9b"
MARKUP = "<img src=x onerror=document.title='ran'>{{7*7}}"
COMMANDS = (["1"], ["1", "--explain"], ["jobs"], ["jobs", "--by=name"], ["report"], ["seff", 1])


def load(gpueff, text):
    row = job(state="FAILED", JobName=text, User=text, Account=text, Cluster=text)
    gpueff.load(sacct(row), readings((0, 60, 50), node=text))
    gpueff("correct", 1, "--kind", "batch", "--reason", text)


def test_control_characters_never_reach_a_terminal(gpueff):
    load(gpueff, CONTROL)
    for command in (*COMMANDS, ["jobs", "--format=csv"], ["1", "--format=json"]):
        text = gpueff(*command, color=True, env={"NO_COLOR": "1"}).stdout
        assert text.replace("\n", "").isprintable(), command
    assert gpueff.json("1")["name"] == CONTROL


@pytest.mark.parametrize("command", ["1", "report"])
def test_markup_stays_text_in_a_browser(gpueff, command):
    load(gpueff, MARKUP)
    gpueff(command, "-o", gpueff.folder / "page.html")
    page = dom(gpueff.folder / "page.html")
    assert "<img" not in page
    assert "&lt;img src=x onerror=document.title='ran'&gt;{{7*7}}" in page
    assert "<svg" in page


@pytest.mark.parametrize("formula", ["=1+1", "+A1", "-A1", "@SUM(A1)"])
def test_a_formula_stays_text_in_csv(gpueff, formula):
    load(gpueff, formula)
    (row,) = csv.DictReader(io.StringIO(gpueff("jobs", "--format=csv").stdout))
    assert row["name"] == f"'{formula}"
