"""Results as people read them: sentences, tables and the HTML report. Nothing here imports torch."""
