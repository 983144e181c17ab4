"""The manual's links and source paths, and the names of its pages in the sources. These need no programs."""

import re

import pytest
from plugin import CHECKOUT

README = CHECKOUT / "README.md"
MANUAL = sorted((CHECKOUT / "docs").rglob("*.md"))
PAGES = [README, CHECKOUT / "CHANGELOG.md", *MANUAL]
# The directories below which a page may name a source file.
SOURCE_ROOTS = [CHECKOUT / each for each in ("", "lib", "lib/daemon/frontends/kubelet")]

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def prose_of(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)


def anchors_of(page):
    """As GitHub makes them of the headings."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links_of(page):
    """The file and the anchor of each relative link."""
    for target in re.findall(r"\]\(([^)]+)\)", prose_of(page)):
        if "://" not in target:
            path, _, anchor = target.partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


@each_page
def test_every_link_leads_to_a_file_and_a_heading(page):
    links = list(links_of(page))
    assert [file for file, _ in links if not file.exists()] == []
    assert [(file.name, anchor) for file, anchor in links if anchor and anchor not in anchors_of(file)] == []


@each_page
def test_every_source_file_that_a_page_names_exists(page):
    named = re.findall(r"`([\w-]+/[\w/-]+\.(?:[ch]pp|py|sh|txt))`", prose_of(page))
    assert [path for path in named if not any((root / path).exists() for root in SOURCE_ROOTS)] == []


def test_the_readme_leads_to_every_page():
    assert MANUAL and set(MANUAL) - {file for file, _ in links_of(README)} == set()


def test_every_page_that_a_source_file_names_exists():
    directories = ("cmake", "conf", "docker", "lib", "test")
    files = [path for each in directories for path in (CHECKOUT / each).rglob("*") if path.is_file()]
    texts = (file.read_text(errors="replace") for file in files)
    named = {path for text in texts for path in re.findall(r"\bdocs/[\w/-]+\.(?:md|yaml)", text)}
    assert named and [path for path in named if not (CHECKOUT / path).exists()] == []
