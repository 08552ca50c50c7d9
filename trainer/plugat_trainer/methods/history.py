"""FAT's memory of each text's last perturbation. It stays on disk: in float32, IMDB's would be 39 GB."""

import sqlite3
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor


class PerturbationHistory:
    """One bit for each dimension of each token, or 8 when δ itself is to be reused.

    An epoch reads only what earlier epochs wrote, so steps that are repeated after a resume see
    what they saw the first time.
    """

    def __init__(self, path: str | Path, *, dim: int, signs_only: bool) -> None:
        self._dim, self._signs_only = dim, signs_only
        self._database = sqlite3.connect(path, timeout=60)
        self._database.execute("PRAGMA synchronous = OFF")  # safe against a kill, and many times quicker
        self._database.execute(
            "CREATE TABLE IF NOT EXISTS deltas "
            "(row INT, epoch INT, scale REAL, data BLOB, PRIMARY KEY (row, epoch))"
        )

    def record(self, rows: Sequence[int], deltas: Sequence[Tensor], *, epoch: int) -> None:
        entries = []
        for row, delta in zip(rows, map(Tensor.numpy, deltas), strict=True):
            scale = float(np.abs(delta).max()) / 127 or 1.0
            data = (
                np.packbits(delta > 0, axis=1) if self._signs_only else np.rint(delta / scale).astype(np.int8)
            )
            entries.append((row, epoch, scale, data.tobytes()))
        with self._database:
            self._database.executemany("REPLACE INTO deltas VALUES (?, ?, ?, ?)", entries)

    def recall(self, row: int, *, before_epoch: int) -> Tensor | None:
        """The row's last δ, or its signs as ±1: [tokens, dim]."""
        found = self._database.execute(
            "SELECT scale, data FROM deltas WHERE row = ? AND epoch < ? ORDER BY epoch DESC LIMIT 1",
            (row, before_epoch),
        ).fetchone()
        if found is None:
            return None
        scale, data = found
        if not self._signs_only:
            return torch.tensor(np.frombuffer(data, np.int8)).view(-1, self._dim) * float(scale)
        packed = np.frombuffer(data, np.uint8).reshape(-1, -(-self._dim // 8))
        return torch.from_numpy(np.unpackbits(packed, axis=1, count=self._dim)) * 2.0 - 1

    def forget(self, *, before_epoch: int) -> None:
        """Drop what no step from this epoch on can read. Call it once a checkpoint is in that epoch."""
        with self._database:
            self._database.execute(
                "DELETE FROM deltas WHERE epoch < "
                "(SELECT MAX(epoch) FROM deltas AS later WHERE later.row = deltas.row AND later.epoch < ?)",
                (before_epoch,),
            )

    def close(self) -> None:
        self._database.close()
