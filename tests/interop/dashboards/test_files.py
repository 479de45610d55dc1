"""The committed dashboards and rules, on their own."""

import json
import os
import re
import subprocess

import pytest

from generator.boards import all_boards
from rig import repository

BOARDS = all_boards()
FOLDER = repository() / "dashboards"
RULES = repository() / "rules/prometheus"


def test_the_committed_dashboards_are_current():
    texts = {name: json.dumps(board, indent=2) + "\n" for name, board in BOARDS.items()}
    if os.environ.get("UPDATE_DOCS"):
        for name, text in texts.items():
            (FOLDER / name).write_text(text)
    committed = {path.name: path.read_text() for path in FOLDER.glob("*.json")}
    assert committed == texts, "run this part with UPDATE_DOCS=1"


def test_grafana_would_provision_only_the_dashboards():
    """It loads each JSON file of the folder, at any depth."""
    assert {str(path.relative_to(FOLDER)) for path in FOLDER.rglob("*.json")} == set(BOARDS)


@pytest.mark.parametrize("name", BOARDS)
def test_every_variable_and_link_leads_somewhere(name):
    text = json.dumps(BOARDS[name])
    variables = [variable["name"] for variable in BOARDS[name]["templating"]["list"]]
    assert sorted(set(re.findall(r"\$\{?([a-z]\w*)", text))) == sorted(variables)
    assert set(re.findall(r"/d/([\w-]+)", text)) <= {board["uid"] for board in BOARDS.values()}


@pytest.mark.parametrize("name", BOARDS)
def test_panels_fill_their_rows_and_do_not_overlap(name):
    boxes = [panel["gridPos"] for panel in BOARDS[name]["panels"]]
    cells = [(b["x"] + x, b["y"] + y) for b in boxes for x in range(b["w"]) for y in range(b["h"])]
    height = max(y for _, y in cells) + 1
    assert sorted(cells) == [(x, y) for x in range(24) for y in range(height)]


def test_promtool_accepts_the_rules_and_their_tests_pass():
    subprocess.run(["promtool", "check", "rules", "--lint-fatal", *RULES.glob("*.yml")], check=True)
    subprocess.run(["promtool", "test", "rules", *RULES.glob("tests/*.yml")], check=True)


def test_every_rule_has_a_test():
    rules = "".join(path.read_text() for path in RULES.glob("*.yml"))
    tests = "".join(path.read_text() for path in RULES.glob("tests/*.yml"))
    assert [name for name in re.findall(r"- (?:alert|record): (\S+)", rules) if name not in tests] == []
