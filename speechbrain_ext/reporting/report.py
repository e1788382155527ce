"""One HTML file that opens offline."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from data_prep.files import write_text
from speechbrain_ext.reporting import examples, formats, tables, wording
from speechbrain_ext.reporting.charts import curve_chart, interval_chart
from speechbrain_ext.scoring.comparisons import TOO_SMALL
from speechbrain_ext.scoring.results import Results, Scored


def write_report(path: Path | str, scored: Scored, embed_audio: bool = False) -> None:
    """The report links to the audio where it lies. With `embed_audio` it holds the clips that it shows."""
    path, results = Path(path), scored.results
    pair = wording.leading_pair(results)
    system = pair["system"] if pair else next(iter(results["scores"]))
    shown = {
        "Random clips": examples.random_rows(scored),
        f"Worst clips for {system}": examples.worst_rows(scored, system),
    }
    trainings, switching = results.get("training", []), results.get("code_switching")
    curves = {
        "Validation error rate (%)": curve_chart(trainings, "valid_wer"),
        "Training loss": curve_chart(trainings, "train_loss"),
    }
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = environment.get_template("report.html.jinja").render(
        results=results,
        wording=wording,
        summary=formats.summary(results),
        small_print=formats.small_print(results),
        tables=tables,
        overall=_overall_chart(results, "All clips"),
        standard=results.get("regression") and _overall_chart(results["regression"], "Standard English"),
        groups={column: _group_chart(group["levels"]) for column, group in results["groups"].items()},
        switching=switching and switching["error_rates"] and _group_chart(switching["error_rates"]),
        languages=switching["languages"] if switching else [],
        curves={title: chart for title, chart in curves.items() if chart},
        clips={
            title: [examples.example(scored, row, path.parent, embed_audio) for row in rows]
            for title, rows in shown.items()
            if rows
        },
        embed_audio=embed_audio,
        has_audio=any(scored.predictions.columns.get("wav", ())),
    )
    write_text(path, page)


def _overall_chart(results: Results, name: str) -> dict[str, Any]:
    return interval_chart({name: {system: wording.leading_rate(results, system) for system in results["scores"]}})


def _group_chart(levels: list[dict[str, Any]]) -> dict[str, Any]:
    return interval_chart(
        {f"{level['name']}{f' ({TOO_SMALL})' * level['too_small']}": level["scores"] for level in levels}
    )
