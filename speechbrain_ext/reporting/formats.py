"""Tables for the terminal, Markdown and LaTeX. Users' text stays text in each."""

import re
from collections.abc import Sequence

from rich.cells import cell_len

from speechbrain_ext.reporting import wording
from speechbrain_ext.reporting.findings import against_rivals, findings
from speechbrain_ext.reporting.tables import Grid
from speechbrain_ext.scoring.results import Results

CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
MARKDOWN_SPECIAL = re.compile(r"[\\`*|<>&~$]|(?<![^\W_])_|_(?![^\W_])|(?<=\])[(\[:]|^[#]")
LATEX = str.maketrans(
    {char: f"\\{char}" for char in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}"}
)


def summary(results: Results) -> list[str]:
    stronger, weaker = against_rivals(results)
    if wording.BEFORE not in results["scores"]:  # with no untuned model to beat, the others matter most
        stronger, weaker = stronger + weaker, []
    return [*stronger, wording.answer(results), *weaker, *findings(results), *results["notes"]]


def small_print(results: Results) -> str:
    return f"{wording.method(results)} {wording.columns_used(results)}".strip()


def as_text(results: Results, grids: Sequence[Grid]) -> str:
    return "\n\n".join(
        [*map(_text_table, grids), _plain(small_print(results)), "\n".join(map(_plain, summary(results)))]
    )


def as_markdown(results: Results, grids: Sequence[Grid]) -> str:
    opening = " ".join(map(markdown, summary(results)))
    return "\n\n".join([opening, *map(markdown_table, grids), markdown(small_print(results))])


def as_latex(results: Results, grids: Sequence[Grid]) -> str:
    return "\n\n".join([f"% Needs \\usepackage{{booktabs}}. {_plain(small_print(results))}", *map(_latex_table, grids)])


def _plain(text: str) -> str:
    return CONTROL.sub(" ", text)


def markdown(text: str) -> str:
    return MARKDOWN_SPECIAL.sub(r"\\\g<0>", _plain(text))


def _text_table(grid: Grid) -> str:
    rows = [list(map(_plain, row)) for row in [grid.header, *grid.rows]]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])

    def fill(cell: str, column: int) -> str:
        space = " " * (widths[column] - cell_len(cell))
        return cell + space if column < grid.labels else space + cell

    lines = ["  ".join(fill(cell, column) for column, cell in enumerate(row)).rstrip() for row in rows]
    return "\n".join([_plain(grid.title), *lines, *map(_plain, grid.notes)])


def markdown_table(grid: Grid) -> str:
    rows = [list(map(markdown, row)) for row in [grid.header, *grid.rows]]
    rows.insert(1, ["---"] * grid.labels + ["---:"] * (len(grid.header) - grid.labels))
    table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    return "\n\n".join(filter(None, [f"**{markdown(grid.title)}**", table, " ".join(map(markdown, grid.notes))]))


def _latex_table(grid: Grid) -> str:
    header, *rows = (
        " & ".join(_plain(cell).translate(LATEX) for cell in row) + r" \\" for row in [grid.header, *grid.rows]
    )
    caption = _plain(" ".join([f"{grid.title}.", *grid.notes])).translate(LATEX)
    columns = "l" * grid.labels + "r" * (len(grid.header) - grid.labels)
    opening = [r"\begin{table}", r"\centering", rf"\caption{{{caption}}}", rf"\begin{{tabular}}{{{columns}}}"]
    return "\n".join(
        [*opening, r"\toprule", header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}", r"\end{table}"]
    )
