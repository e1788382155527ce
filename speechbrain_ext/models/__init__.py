"""One folder for each model family, whose `backend.py` opens a saved model and turns waves into words."""
