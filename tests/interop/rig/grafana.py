"""The committed dashboards, and what Grafana does to their queries before Prometheus sees them."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from rig.fabricscope import repository

# The steps, in seconds, to the nearest of which Grafana rounds.
STEPS = (15, 20, 30, 60, 120, 300, 600)


def dashboards() -> dict[str, Any]:
    return {
        path.stem: json.loads(path.read_text()) for path in sorted(repository().glob("dashboards/*.json"))
    }


def panels(boards: Mapping[str, Any]) -> dict[tuple[str, str], Any]:
    """By dashboard and title."""
    return {
        (name, panel["title"]): panel
        for name, board in boards.items()
        for panel in board["panels"]
        if panel["type"] != "row"
    }


def expand(expression: str, variables: Mapping[str, object]) -> str:
    return re.sub(r"\$(\w+)", lambda match: str(variables[match[1]]), expression)


def step(panel: Any, seconds: int) -> int:
    return min(STEPS, key=lambda step: abs(step - seconds / panel["maxDataPoints"]))


def ranking_of(boards: Mapping[str, Any], panel: Any) -> dict[str, str] | None:
    """The name, query and pattern of the hidden variable that the panel uses, if it uses one."""
    (board,) = (board for board in boards.values() if any(other is panel for other in board["panels"]))
    used = re.findall(r"\$(\w+)", panel["targets"][0]["expr"])
    for variable in board["templating"]["list"]:
        if variable.get("hide") and variable["name"] in used:
            query = variable["query"].removeprefix("query_result(").removesuffix(")")
            return {"name": variable["name"], "query": query, "pattern": variable["regex"].strip("/")}
    return None


def ranked(ranking: Mapping[str, str], result: Sequence[Any]) -> dict[str, str]:
    """The variable's value, given its query's result: all that the pattern finds, as a regular expression."""
    texts = (",".join(f'{name}="{value}"' for name, value in row["metric"].items()) for row in result)
    found = {device for text in texts for device in re.findall(ranking["pattern"], text)[:1]}
    escaped = (re.escape(device).replace("\\", "\\\\") for device in sorted(found))
    return {ranking["name"]: f"({'|'.join(escaped)})"}
