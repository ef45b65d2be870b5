"""Write api.md from the docstrings. With --check, only say whether it is current."""

import functools
import inspect
import itertools
import pkgutil
import re
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import gsrjax  # noqa: E402

PAGE = Path(__file__).with_name("api.md")
RETURNED = (
    "gsrjax.interface.AbstractModel",
    "gsrjax.study.results.TableFit",
    "gsrjax.study.bayesian.BayesianFit",
    "gsrjax.study.recovery.Recovery",
    "gsrjax.inference.results.MaximumLikelihoodFit",
)
"""Classes that users meet as results, and never name."""
SECTION = re.compile(r"^ *(\w[\w ]*)\n( *)-{3,}\n", re.MULTILINE)


def markdown(docstring: str | None) -> str:
    """A NumPy-style docstring as Markdown."""
    summary, *rest = SECTION.split(inspect.cleandoc(docstring or ""))
    parts = [summary.strip()]
    for title, indent, text in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
        text = re.sub(f"(?m)^{indent}", "", text).strip()
        if title == "Examples":
            example, _, after = text.partition("\n\n")
            parts += [f"```pycon\n{example}\n```", after.strip()]
        elif title in ("Parameters", "Attributes", "Returns"):
            lead = "Returns " if title == "Returns" else ""
            items = (item.partition("\n") for item in re.split(r"\n+(?=\S)", text))
            parts.append("\n".join(f"- {lead}`{n}`: {' '.join(t.split())}" for n, _, t in items))
        else:
            parts.append(textwrap.dedent(text))
    return re.sub(r"(?<!`)``(?!`)", "`", "\n\n".join(filter(None, parts)))


def signature(function: Any) -> str:
    """The arguments and their plain defaults, without types."""
    words = []
    for name, argument in inspect.signature(function).parameters.items():
        stars = {argument.VAR_POSITIONAL: "*", argument.VAR_KEYWORD: "**"}.get(argument.kind, "")
        if argument.kind == argument.KEYWORD_ONLY and not any(w.startswith("*") for w in words):
            words.append("*")
        default = repr(argument.default)
        default = f"{argument.default:.6g}" if isinstance(argument.default, float) else default
        default = "..." if "<" in default else default
        words.append(stars + name + ("" if argument.default is argument.empty else f"={default}"))
    return f"({', '.join(word for word in words if word != 'self')})"


def members(kind: type, inherited: bool) -> Iterator[str]:
    """A line for each public method and property that has a docstring."""
    owners = [c for c in kind.__mro__ if c.__module__.startswith("gsrjax")] if inherited else [kind]
    found = {name: own for owner in reversed(owners) for name, own in vars(owner).items()}
    for name, member in found.items():
        is_value = isinstance(member, property | functools.cached_property)
        member = member if is_value else getattr(kind, name, None)
        if not name.startswith("_") and (is_value or inspect.isroutine(member)) and member.__doc__:
            text = textwrap.indent(markdown(member.__doc__), "  ").lstrip()
            yield f"- `.{name}{'' if is_value else signature(member)}`: {text}"


def entry(name: str, item: Any, built: bool = True) -> Iterator[str]:
    """A function or a class. One that is not `built` by users is shown with all it inherits."""
    built = built and not name.startswith("Abstract")
    yield f"### `{name}`"
    if built:
        made_by_init = inspect.isclass(item) and not issubclass(item, tuple)
        yield f"`{name}{signature(item.__init__ if made_by_init else item)}`"
    yield markdown(item.__doc__)
    if inspect.isclass(item):
        yield "\n".join(members(item, inherited=not built and item.__module__ in str(RETURNED)))


def module_page(title: str, module: Any) -> Iterator[str]:
    own = [n for n, v in vars(module).items() if getattr(v, "__module__", "") == module.__name__]
    names = [name for name in getattr(module, "__all__", own) if not name.startswith("_")]
    items = {name: getattr(module, name) for name in names}
    yield from (f"## {title}", markdown(module.__doc__))
    for name, item in items.items():
        if inspect.isclass(item) or inspect.isroutine(item):
            yield from entry(name, item)
    for name, item in items.items():
        if inspect.ismodule(item):
            yield from module_page(f"{title}.{name}", item)


def page() -> str:
    opening = [
        "# API reference",
        "After `import gsrjax as gj`. Generated from the docstrings by `python docs/make_api.py`.",
    ]
    results = (entry(n.rpartition(".")[2], pkgutil.resolve_name(n), built=False) for n in RETURNED)
    body = [*module_page("gj", gsrjax), "## Results", *itertools.chain(*results)]
    titles = [part[3:] for part in body if part.startswith("## ")]
    contents = ", ".join(f"[{title}](#{title.replace('.', '').lower()})" for title in titles)
    return "\n\n".join(filter(None, [*opening, contents, *body])) + "\n"


if __name__ == "__main__":
    if "--check" not in sys.argv:
        PAGE.write_text(page(), "utf-8")
    elif PAGE.read_text("utf-8") != page():
        sys.exit("docs/api.md is out of date. Run python docs/make_api.py.")
