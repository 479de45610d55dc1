"""The shell blocks of a page, and the output that it shows for them."""

import re
from dataclasses import dataclass

from rig import repository

FENCED = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.DOTALL | re.MULTILINE)
# Ids, times and amounts differ from run to run. The digits in a name such as gpu003 do not.
VARYING = re.compile(r"\b(?:[0-9a-f]{12,}|\d[\d.,:TZ-]*(?<![.,:]))(?!\w)")


@dataclass
class Block:
    commands: str
    shown: str = ""

    def unseen(self, output: str) -> list[str]:
        """The lines that the page shows and the output lacks."""
        flat = " ".join(output.split())
        return [line for line in self.shown.splitlines() if not re.search(_pattern(line), flat)]


def _pattern(line: str) -> str:
    return r"\S+".join(map(re.escape, VARYING.split(" ".join(line.split()))))


def walked_pages() -> list[str]:
    """The README and the guides, as paths in the repository."""
    guides = sorted((repository() / "docs/guides").glob("*.md"))
    return ["README.md", *(str(guide.relative_to(repository())) for guide in guides)]


def blocks(page: str) -> list[Block]:
    """A `text` block is output of the `sh` block before it."""
    found: list[Block] = []
    for language, body in FENCED.findall((repository() / page).read_text()):
        assert language in ("sh", "text", "csv"), f"{page} has a block of `{language}`, which nothing runs"
        if language == "sh":
            found.append(Block(body))
        elif language == "text":
            found[-1].shown += body
    return found
