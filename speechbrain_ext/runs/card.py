"""The card in a run's `model/`."""

from speechbrain_ext.reporting import formats, tables
from speechbrain_ext.scoring.results import Results


def run_card(base: str, corpus: str, results: Results, is_plain: bool) -> str:
    # A group of a few speakers may be a person's name or trait, and a card is for passing on.
    groups = {
        name: {**column, "levels": [g for g in column["levels"] if not g["too_small"]]}
        for name, column in results["groups"].items()
    }
    results = {**results, "groups": groups}
    *folds, last = [run for run in results["training"] if run["system"] == results["training"][-1]["system"]]
    library = "transformers" if is_plain else "manyvoices"
    origin = (
        f"It was trained on all speakers, for the median of {len(folds)} folds' best steps ({last['chosen_step']}). "
        "The scores are those of the folds' models on their held-out clips: this model itself has no test set."
        if folds
        else f"It is the checkpoint of step {last['chosen_step']}, and the scores are its own on the test split."
    )
    return "\n\n".join([
        f"---\nlibrary_name: {library}\npipeline_tag: automatic-speech-recognition\n---",
        f"# {formats.markdown(base)}, fine-tuned on {formats.markdown(corpus)}",
        f"Made with ManyVoices. {origin} The licences of the base model and of the corpus apply to it.",
        formats.as_markdown(results, tables.main_tables(results)) + "\n",
    ])  # fmt: skip
