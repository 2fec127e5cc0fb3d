"""Lists the public API in a folder of rustdoc's pages, with a line for each item, member and `impl`.

Rustdoc's JSON needs a nightly compiler, and leaves out what is re-exported from other crates.
"""

import html
import re
import sys
from collections.abc import Iterator
from pathlib import Path

HEADER = re.compile(r'<(h3|h4) class="code-header">(.*?)</\1>', re.DOTALL)
# The sections that only repeat other pages, or that follow from the rest.
SKIPPED = ("deref-methods", "blanket-implementations")
# The traits that users cannot name.
PRIVATE = re.compile(r"\b(Placeholder|StructuralPartialEq) for ")


def text(markup: str) -> str:
    markup = re.sub(r"<summary.*?</summary>|ⓘ", "", markup, flags=re.DOTALL).replace(
        "<div", " <div"
    )
    words = " ".join(html.unescape(re.sub(r"<[^>]*>", "", markup)).split())
    return words.replace("( ", "(").replace(", )", ")").removesuffix(",")


def members(section: str, in_trait: bool) -> Iterator[str]:
    """Each `impl`, and under it what its trait does not already fix."""
    block = ""
    for level, markup in HEADER.findall(section):
        line = text(markup)
        if level == "h3":
            block = line
            if " for " in block and not PRIVATE.search(block):
                yield block
        elif block and line.startswith(("pub ", "type ")) and not in_trait:
            yield f"{block}: {line}"


def page_lines(page: str) -> Iterator[str]:
    head, *sections = re.split(r'<h2 id="', page)
    declaration = re.search(r'<pre class="rust item-decl">(.*?)</pre>', head, re.DOTALL)
    if not declaration:
        return
    own = text(declaration[1])
    yield own
    for section in sections:
        if section.startswith("synthetic-implementations"):
            yield from (
                line
                for line in members(section, False)
                if re.search(r"\b(Send|Sync) for", line)
            )
        elif not section.startswith(SKIPPED) and not own.startswith("pub type"):
            yield from members(section, own.startswith("pub trait"))


def main(folder: Path) -> None:
    lines = set()
    for path in folder.rglob("*.*.html"):
        name = "::".join(
            [*path.parent.relative_to(folder).parts, path.stem.split(".")[1]]
        )
        lines |= {f"{name}: {line}" for line in page_lines(path.read_text())}
    for path in folder.rglob("index.html"):
        module = "::".join(path.relative_to(folder.parent).parts[:-1])
        uses = re.findall(r"<code>(pub use .*?)</code>", path.read_text())
        lines |= {f"{module}: {text(line)}" for line in uses}
    print("\n".join(sorted(lines)))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
