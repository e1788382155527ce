"""Side-by-side measurements. Run each as `python -m benchmarks.NAME --help`."""
