"""The manual's links, and the files and variables that it names."""

import re

import pytest

from checkout import ROOT

pytestmark = pytest.mark.once

PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def links(page):
    """Yields the file and the anchor of each link within the project."""
    for target in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page)):
        name, _, anchor = target.partition("#")
        yield (page.parent / name).resolve() if name else page, anchor


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), flags=re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@each_page
def test_links_lead_somewhere(page):
    for path, anchor in links(page):
        assert path.exists()
        assert not anchor or anchor in anchors(path), path


def test_the_readme_lists_every_page():
    assert set(ROOT.glob("docs/*.md")) <= {path for path, _ in links(ROOT / "README.md")}


@each_page
def test_named_files_exist(page):
    folders = "benchmarks|examples|include|python|scripts|src|tests|workloads"
    names = re.findall(rf"(?<![\w/.])(?:{folders})/[\w./]*\w", page.read_text())
    assert [name for name in names if "NAME" not in name and not is_source(name)] == []


def is_source(name):
    return name.endswith(".so") or (ROOT / name).exists()


def test_usage_lists_every_variable():
    sources = [*ROOT.glob("src/**/*.c"), *ROOT.glob("python/**/*.py")]
    read = {name for path in sources for name in re.findall(r'"(PINION_\w+)"', path.read_text())}
    assert read <= set(re.findall(r"`(PINION_\w+)`", (ROOT / "docs/usage.md").read_text()))
