"""Importing TextAttack so that it downloads nothing. This changes NLTK for the whole process."""

import os
import tempfile
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

from plugat_attacks.edits.text import STOPWORDS


def import_textattack(*, nltk_stopwords: bool) -> None:
    # TextAttack points HF_HOME at its own cache. Imported first, these two keep the user's models.
    import huggingface_hub.constants  # noqa: F401
    import nltk
    import transformers  # noqa: F401

    nltk.download = lambda *_, **__: True  # building PWWS calls it, whatever is installed
    if not nltk_stopwords:
        nltk.corpus.stopwords = SimpleNamespace(words=lambda language: sorted(STOPWORDS))
    # The marker skips its first-run downloads. In the user's own cache it would skip them for good.
    with tempfile.TemporaryDirectory() as cache, patch.dict(os.environ, TA_CACHE_DIR=cache):
        Path(cache, "post_install_check_3").touch()
        import textattack  # noqa: F401
