#!/usr/bin/env python3
"""Checks that each link in the manual leads to a file and a heading, that each page which the code
names is there, and that the README lists every page."""

from __future__ import annotations

import re
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
README = ROOT / "README.md"
PAGES = sorted((ROOT / "docs").glob("*.md"))


def prose(page: Path) -> str:
    """The page with its fenced code blanked out, line for line."""
    fenced = re.compile(r"^ *```.*?^ *```$", re.MULTILINE | re.DOTALL)
    return fenced.sub(lambda block: "\n" * block[0].count("\n"), page.read_text())


def anchors(page: Path) -> set[str]:
    headings = re.findall(r"^#+ (.*)$", prose(page), re.MULTILINE)
    counts = Counter(re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings)
    return {f"{name}-{n}" if n else name for name, count in counts.items() for n in range(count)}


def links(page: Path) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(prose(page).splitlines(), 1):
        for link, image in re.findall(r'\]\(([^)\s]+)\)|src="([^"]+)"', re.sub("`.*?`", "", line)):
            if "://" not in link + image:
                yield number, link or image


def leads_somewhere(page: Path, link: str) -> bool:
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


def faults() -> Iterator[str]:
    for page in [README, *PAGES]:
        for number, link in links(page):
            if not leads_somewhere(page, link):
                yield f"{page.relative_to(ROOT)}:{number}: {link} leads nowhere"
    grep = ["git", "grep", "-noIE", r"docs/[a-z-]+\.md(#[a-z0-9-]+)?", "--", ":!*.md"]
    for line in subprocess.check_output(grep, cwd=ROOT, text=True).splitlines():
        place, _, link = line.rpartition(":")
        if not leads_somewhere(README, link):
            yield f"{place}: {link} leads nowhere"
    listed = {ROOT / link.partition("#")[0] for _, link in links(README)}
    for page in PAGES:
        if page not in listed:
            yield f"README.md does not list {page.relative_to(ROOT)}"


if __name__ == "__main__":
    sys.exit("\n".join(faults()) or 0)
