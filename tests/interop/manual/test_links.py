"""Every relative link of the manual leads to a file, and to a heading if it names one."""

import re

from manual.pages import FENCED
from rig import repository

PAGES = [*repository().glob("*.md"), *repository().glob("docs/**/*.md")]


def prose(page):
    return FENCED.sub("", page.read_text())


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    for link in re.findall(r"\]\((?!https?:)([^)]*)\)", prose(page)):
        path, _, anchor = link.partition("#")
        yield link, (page.parent / path).resolve() if path else page, anchor


def test_every_link_resolves():
    broken = [
        f"{page.relative_to(repository())}: {link}"
        for page in PAGES
        for link, target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_the_readme_leads_to_every_page():
    readme = repository() / "README.md"
    assert set(PAGES) - {target for _, target, _ in links(readme)} == {readme}
