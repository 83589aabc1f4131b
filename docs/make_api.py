"""Print the API reference, from the docstrings: ``python docs/make_api.py > docs/api.md``."""

import importlib
import inspect
import re
import textwrap
from collections.abc import Iterator

MODULES = ("vicinal", "vicinal.spatial", "vicinal.plot", "vicinal.textbook", "vicinal.dask")
MODULES += ("vicinal.accel",)
LISTS = {"Parameters", "Attributes", "Returns", "Yields", "Raises", "Warns", "See Also"}


def public(module_name: str) -> Iterator[tuple[str, object]]:
    """Yield the name and value of each class and function that a module exports."""
    module = importlib.import_module(module_name)
    for name in module.__all__:
        if callable(value := getattr(module, name)):
            yield f"{module_name}.{name}", value


def methods(kind: type) -> Iterator[tuple[str, object]]:
    """Yield the public methods that come from this package, leaving out scikit-learn's."""
    for name, member in inspect.getmembers(kind, inspect.isfunction):
        if not name.startswith("_") and member.__module__.startswith("vicinal"):
            yield name, member


def signature(function) -> str:
    """Return the parameters without ``self`` or annotations, since docstrings give the types."""
    parameters = inspect.signature(function).parameters.values()
    bare = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
    return str(inspect.Signature(bare))


def bullets(section: str) -> str:
    """Turn numpydoc's entries, ``name : type`` over an indented text, into a list."""
    lines = []
    for entry in re.split(r"\n(?=\S)", section):
        head, _, text = entry.partition("\n")
        name, _, kind = head.partition(" : ")
        text = textwrap.indent(textwrap.dedent(text), "  ").strip()
        lines.append(f"- `{name}`" + f" ({kind})" * bool(kind) + f": {text}" * bool(text))
    return "\n".join(lines)


def markdown(value: object) -> str:
    """Return a numpydoc docstring as Markdown."""
    text = re.sub(r"(:\w+:)?``?~?([^`]+)``?", r"`\2`", inspect.getdoc(value) or "")
    summary, *sections = re.split(r"^(\w[\w ]*)\n-{3,}\n", text, flags=re.MULTILINE)
    parts = [summary.strip()]
    for title, body in zip(sections[::2], map(str.strip, sections[1::2]), strict=True):
        if title == "Examples":
            parts.append(f"```pycon\n{body}\n```")
        else:
            parts += [f"**{title}**", bullets(body) if title in LISTS else body]
    return "\n\n".join(parts)


def link(name: str) -> str:
    """Return a link to the heading for a dotted name."""
    return f"(#{name.replace('.', '').lower()})"


def reference() -> Iterator[str]:
    """Yield the page's blocks. A method that classes share is described under the first."""
    entries = dict(entry for module in MODULES for entry in public(module))
    yield "# API reference"
    yield "Made from the docstrings by `python docs/make_api.py > docs/api.md`."
    yield "| Name | What it is |\n|---|---|\n" + "\n".join(
        f"| [`{name}`]{link(name)} | {markdown(value).splitlines()[0]} |"
        for name, value in entries.items()
    )
    yield (
        "`vicinal.VALID_METRICS` maps each algorithm to the metric names that it takes, and\n"
        "`vicinal.VALID_METRICS_SPARSE` does the same for sparse rows."
    )
    described: dict[object, str] = {}
    for name, value in entries.items():
        call = name.rpartition(".")[2] + signature(value)
        yield f"## {name}"
        yield f"```text\n{textwrap.fill(call, 96, subsequent_indent='    ')}\n```"
        yield markdown(value)
        shared = []
        for short, method in methods(value) if inspect.isclass(value) else ():
            heading = described.setdefault(method, f"{name}.{short}")
            if heading != f"{name}.{short}":
                shared.append(f"[`{short}`]{link(heading)}")
                continue
            yield f"### {heading}"
            yield f"`{short}{signature(method)}`"
            yield markdown(method)
        if shared:
            yield f"**Methods described above:** {', '.join(shared)}."


if __name__ == "__main__":
    print("\n\n".join(reference()))
