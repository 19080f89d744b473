"""The README and docs/ as HTML pages that any browser shows offline."""

import html
import os
import shutil
from pathlib import Path
from urllib.parse import unquote, urlsplit

from markdown_it import MarkdownIt
from mdit_py_plugins.anchors import anchors_plugin

from installer.target import BuildError

_PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><title>{title}</title>
<style>
body {{ font: 16px/1.5 system-ui, sans-serif; max-width: 56em; margin: 2em auto; padding: 0 1em }}
img {{ max-width: 100% }} pre {{ background: #f3f4f6; padding: 1em; overflow-x: auto }}
table {{ border-collapse: collapse }} th, td {{ border: 1px solid #ccd; padding: .3em .6em }}
</style>
<nav><a href="{home}">LymphPlanner manual</a></nav>
{body}</html>
"""
_MARKDOWN = MarkdownIt("commonmark").enable("table").use(anchors_plugin, max_level=4)


def write_manual(directory: Path, source: Path) -> None:
    """Convert the pages in `source` to HTML in `directory`, and copy every linked file."""
    source = source.resolve()
    pending, visited = [source / "README.md", *source.glob("docs/*.md")], set()
    while pending:
        if (path := pending.pop()) in visited:
            continue
        visited.add(path)
        copy = directory / _get_output_path(path, source)
        copy.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".md":
            page, linked = _convert_page(path, source)
            copy.write_text(page, "utf-8")
            pending += filter(Path.is_file, linked)
        else:
            shutil.copyfile(path, copy)


def _get_output_path(path: Path, source: Path) -> Path:
    relative_path = path.relative_to(source)
    if relative_path == Path("README.md"):
        return Path("index.html")
    return relative_path.with_suffix(".html") if relative_path.suffix == ".md" else relative_path


def _convert_page(path: Path, source: Path) -> tuple[str, list[Path]]:
    def get_relative_url(other: Path) -> str:
        return os.path.relpath(
            _get_output_path(other, source), _get_output_path(path, source).parent
        )

    tokens, linked = _MARKDOWN.parse(path.read_text("utf-8")), []
    for token in (child for block in tokens for child in block.children or ()):
        for key in token.attrs.keys() & {"href", "src"}:
            link = urlsplit(str(token.attrs[key]))
            if link.path and not link.scheme:
                other = (path.parent / unquote(link.path)).resolve()
                if not other.is_relative_to(source):
                    raise BuildError(f"{path.name} links to {link.path}, outside the project.")
                if not other.exists():
                    print(f"Warning: {path.name} links to {link.path}, which is not committed.")
                token.attrs[key] = link._replace(path=get_relative_url(other)).geturl()
                linked.append(other)
    title = html.escape(next(token.content for token in tokens if token.type == "inline"))
    body = _MARKDOWN.renderer.render(tokens, _MARKDOWN.options, {})
    return _PAGE.format(title=title, home=get_relative_url(source / "README.md"), body=body), linked
