"""Sphinx's settings. The pages are plain Markdown, and the build uses no network."""

import re

from pygments.lexers import TextLexer

project = html_title = "Mesograph"
extensions = ["myst_parser"]
exclude_patterns = ["_build"]
myst_heading_anchors = 4
smartquotes = False  # they would turn the -- of an option into a dash
html_theme = "furo"
html_static_path = html_css_files = ["manual.css"]
html_show_copyright = html_show_sphinx = html_copy_source = False


def add_contents(app, source):
    """Make the sidebar from the sections of index.md, so that the page itself needs no directive."""
    for section in re.split(r"^## ", source[0], flags=re.M)[1:]:
        caption = section.partition("\n")[0]
        pages = "\n".join(re.findall(r"^\| \[.+?\]\((\S+)\.md\)", section, re.M))
        source[0] += f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n\n{pages}\n```\n"


def setup(app):
    app.add_lexer("csv", TextLexer)
    app.connect("source-read", lambda app, name, source: name == "index" and add_contents(app, source))
