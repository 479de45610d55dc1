"""For each page, its site and a step for each of its shell blocks, in order."""

from collections.abc import Callable

from manual import sites
from manual.pages import Block, blocks
from manual.shell import Step
from manual.sites import NODES, Site

FAULT_FOUND = 3
STORM = "gpu003 eth0"

# These start the README. They build, so the part `manual_build` runs them.
BUILDS = [
    Step("cargo run", serves=True, says="pause_storm"),
    Step("cargo install", says="test result: ok"),
]

PAGES: dict[str, tuple[Callable[[Site], None], list[Step]]] = {
    "README.md": (
        sites.readme,
        [
            *BUILDS,
            Step("fabricscope replay", waits=True, says=STORM, writes="week.html"),
            Step("fabricscope run", serves=True, says=STORM),
            Step("fabricscope export", waits=True, writes="incident.parquet"),
        ],
    ),
    "docs/guides/try.md": (
        sites.existing_data,
        [
            Step("fabricscope probe", waits=True),
            Step("fabricscope replay", waits=True, writes="week.html"),
            Step("--links", says=STORM),
            Step("fabricscope run", serves=True, says="listening on http://127.0.0.1:9780"),
        ],
    ),
    "docs/guides/deploy.md": (
        sites.new_fabric,
        [
            Step("fabricscope-agent", serves=True, nodes=NODES, says="listening on"),
            Step("cat > inventory.csv", writes="fabricscope.toml"),
            Step("fabricscope check"),
            Step("fabricscope run", serves=True, says="listening on"),
            Step("fabricscope_target_up", waits=True, says="12\n"),
            Step("fabricscope cabling", waits=True, says="wrote 12 links", writes="links.csv"),
            Step("fabricscope test-page"),
            Step("--mesh", serves=True, replaces=True, nodes=NODES, says="listening on"),
            Step("fabric_mesh", waits=True, nodes=NODES[:1]),
        ],
    ),
    "docs/guides/on-call.md": (
        sites.troubled_fabric,
        [
            Step("incidents --open", waits=True),
            Step("incidents --incident", waits=True),
            Step("mark ack"),
            Step("drain-list", status=FAULT_FOUND),
            Step("silence add"),
        ],
    ),
    "docs/guides/job-died.md": (
        sites.dead_job,
        [
            Step("--log", waits=True, status=FAULT_FOUND),
            Step("--job", waits=True, status=FAULT_FOUND),
            Step("--hosts", status=FAULT_FOUND, says=STORM),
            Step("--json", status=FAULT_FOUND),
        ],
    ),
    "docs/guides/repairs.md": (
        sites.troubled_fabric,
        [
            Step("fabricscope repairs", waits=True, status=FAULT_FOUND),
            Step("--csv", status=FAULT_FOUND, writes="work-order.csv"),
            Step("silence add"),
            Step("mark repaired"),
            Step("silence end"),
        ],
    ),
    "docs/guides/acceptance.md": (
        sites.new_pod,
        [
            Step("fabricscope check"),
            Step("fabricscope run", serves=True, says="listening on"),
            Step("--report", waits=True, status=FAULT_FOUND, writes="pod7.html"),
            Step("--device", waits=True),
        ],
    ),
}


def planned(page: str) -> list[tuple[Block, Step]]:
    """Fails unless each block has its step, and something to check."""
    assert page in PAGES, f"{page} has no site and steps in {__file__}"
    found, steps = blocks(page), PAGES[page][1]
    assert len(found) == len(steps), f"{page} has {len(found)} shell blocks, and {len(steps)} steps"
    pairs = list(zip(found, steps, strict=True))
    for block, step in pairs:
        assert step.command in block.commands, f"{page}: the step `{step.command}` meets {block.commands}"
        assert block.shown or step.says or step.writes, f"{page}: nothing is checked of {block.commands}"
    return pairs
