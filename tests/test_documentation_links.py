"""Every relative link and anchor in the documentation resolves, and the README lists every page."""

from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt
from mdit_py_plugins.anchors import anchors_plugin

PROJECT_DIRECTORY = Path(__file__).resolve().parents[1]
PAGE_PATTERNS = "*.md", "docs/**/*.md", "models/**/*.md", "resources/**/*.md"
PAGES = sorted(page for pattern in PAGE_PATTERNS for page in PROJECT_DIRECTORY.glob(pattern))
PARSER = MarkdownIt("commonmark").enable("table").use(anchors_plugin, max_level=6)


@cache
def parse_page(page):
    return PARSER.parse(page.read_text("utf-8"))


def list_anchors(page):
    return [token.attrs["id"] for token in parse_page(page) if token.type == "heading_open"]


def list_relative_links(page):
    """Yield the URL, target path and anchor of each relative link and image in `page`."""
    for token in (child for block in parse_page(page) for child in block.children or ()):
        if url := token.attrs.get("href") or token.attrs.get("src"):
            parts = urlsplit(url)
            if not parts.scheme:
                target = page.parent / unquote(parts.path) if parts.path else page
                yield url, target.resolve(), unquote(parts.fragment)


def find_broken_links(page):
    return [
        url
        for url, target, anchor in list_relative_links(page)
        if not target.exists() or (anchor and anchor not in list_anchors(target))
    ]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(PROJECT_DIRECTORY)))
def test_relative_links_and_anchors_resolve(page):
    assert find_broken_links(page) == []


def test_missing_files_and_anchors_are_reported(tmp_path):
    (tmp_path / "b.md").write_text("# The `plan` command\n", "utf-8")
    (tmp_path / "a.md").write_text(
        "# Title\n[1](#title) [2](b.md#the-plan-command) [3](https://example.org) `[4](c.md)`\n"
        "\n| A |\n|---|\n| [5](#plan) [6](b.md#title) [7](c.md) ![8](c.png) |\n",
        "utf-8",
    )
    assert find_broken_links(tmp_path / "a.md") == ["#plan", "b.md#title", "c.md", "c.png"]


def test_readme_links_to_every_manual_page():
    linked = {target for _, target, _ in list_relative_links(PROJECT_DIRECTORY / "README.md")}
    assert set(PROJECT_DIRECTORY.glob("docs/*.md")) - linked == set()
