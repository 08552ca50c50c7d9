"""Parts of a plugin that change what the model reads. `plugat.part` says what every part must do."""
