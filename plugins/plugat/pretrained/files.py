"""The files of a saved model, in a folder or in the hub's cache."""

import json
from pathlib import Path
from typing import Any

from plugat.encoder.checkpoint import UnusualFilesError
from plugat.errors import ModelError


class ModelFiles:
    """Finds a model's files by their names. Those of a hub model are downloaded, all from one commit."""

    def __init__(self, name: str, revision: str | None) -> None:
        self.name, self.revision = name, revision
        self.folder = Path(name) if Path(name).is_dir() else None
        self._commit: str | None = None
        if self.folder and not (self.folder / "config.json").is_file():
            raise ModelError(f"The folder {name} has no config.json, so it is not a saved model.")
        if not self.folder and (Path(name).is_absolute() or Path(name).exists() or name.startswith(".")):
            raise ModelError(f"There is no model folder at {name}.")

    def find(self, file: str) -> Path | None:
        """The path of a file, or None if the model has none of that name."""
        if self.folder:
            return self.folder / file if (self.folder / file).is_file() else None
        return self._download(file)

    def require(self, file: str) -> Path:
        if (path := self.find(file)) is None:
            raise UnusualFilesError(f"there is no {file}")
        return path

    def read_json(self, file: str) -> dict[str, Any]:
        """The object in a JSON file. A file that the model does not have counts as an empty one."""
        path = self.find(file)
        try:
            content = json.loads(path.read_bytes()) if path else {}
        except ValueError as error:
            raise ModelError(f"Cannot load the model {self.name}: {file} is not JSON ({error}).") from error
        if not isinstance(content, dict):
            raise ModelError(f"Cannot load the model {self.name}: {file} does not hold a JSON object.")
        return content

    def _download(self, file: str) -> Path | None:
        import huggingface_hub as hub
        from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError

        # Only the first file needs a request. The cache knows which files a commit has, and which it lacks.
        if self._commit and (cached := hub.try_to_load_from_cache(self.name, file, revision=self._commit)):
            return Path(cached) if isinstance(cached, str) else None
        try:
            path = Path(hub.hf_hub_download(self.name, file, revision=self._commit or self.revision))
        except LocalEntryNotFoundError as error:
            # A mirror of the hub may answer a plain 404, which the client takes for a failure.
            status = getattr(getattr(error.__cause__, "response", None), "status_code", None)
            if self._commit and (status == 404 or hub.constants.HF_HUB_OFFLINE):
                return None
            raise UnusualFilesError(f"the hub cannot be reached, and {file} is not in its cache") from error
        except EntryNotFoundError:
            return None
        self._commit = path.parent.name
        return path
