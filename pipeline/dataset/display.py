"""What a dataset shows of itself at a prompt: all that is known of it without a pass."""

import html
from contextlib import suppress

from pipeline.dataset.plan import Plan
from pipeline.errors import printable
from pipeline.rows import columns
from pipeline.rows.statistics import Statistics

_MOST_KEYS = 10


def known(plan: Plan) -> Statistics | None:
    """Showing a dataset never raises. Using it does."""
    with suppress(OSError, ValueError, KeyError):
        return plan.known()
    return None


def _title(plan: Plan) -> str:
    roots = plan.source.roots
    where = f"{str(roots[0])!r}{f' and {len(roots) - 1} more' * (len(roots) > 1)}" if roots else "arrays"
    return " -> ".join([f"Dataset of {where}", *(step.name for step in plan.steps)])


def _facts(plan: Plan, found: Statistics | None) -> list[str]:
    facts = [] if plan.selected is None else [f"keys {list(plan.selected[:5])}{'...' * (len(plan.selected) > 5)}"]
    with suppress(OSError, ValueError, KeyError):
        schema = found.schema if found else plan.metadata.schema
        keyed = "key" in schema.names
        if found:
            facts += [f"{found.total('rows'):,} rows", f"{len(found.keys):,} keys" if keyed else "no keys"]
            facts.append(f"width {'up to ' * (len({*found.column('width').tolist()}) > 1)}{found.width:,}")
        else:
            facts += ["keyed" if keyed else "no keys", "not counted yet"]
        names = [columns.carried([name]).get(name, name) for name in schema.names if name != "key"]
        facts.append(f"columns {', '.join(['features', *names])}")
    return facts


def as_text(plan: Plan) -> str:
    return printable(f"<{_title(plan)}: {'; '.join(_facts(plan, known(plan)))}>")


def as_html(plan: Plan) -> str:
    def cells(tag: str, texts: list[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{html.escape(printable(text))}</{tag}>" for text in texts) + "</tr>"

    found = known(plan)
    page = f"<b>{html.escape(printable(_title(plan)))}</b><br>{html.escape(printable('; '.join(_facts(plan, found))))}"
    if found and "key" in found.schema.names:
        shown = found.keys[:_MOST_KEYS].to_pylist()
        rows = [cells("td", [own["key"], *(f"{own[name]:,}" for name in ("rows", "values", "width"))]) for own in shown]
        rows += [cells("td", [f"and {rest:,} more"])] if (rest := len(found.keys) - len(shown)) else []
        page += f"<table>{cells('th', ['key', 'rows', 'stored values', 'width'])}{''.join(rows)}</table>"
    return f"<div>{page}</div>"
