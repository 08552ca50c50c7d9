"""What is made of a model's logits: which labels are harmful, and what each kind of client is told."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from plugat.errors import InputError
from plugat.harmful import harmful_by_default
from plugat.manifest import Manifest
from plugat.prediction import Prediction
from plugat.task import Floats, Task, logit

Names = str | Sequence[str] | None  # one label, or several

HELD_SCORE = 0.6  # between the usual bars: clients hold a text from 0.5, and remove it from 0.8
# With hidden scores, a given label's score is shown as its band. The edges are the bars that clients use.
BAND_EDGES, BAND_SCORES = (0.7, 0.8, 0.9), (HELD_SCORE, 0.75, 0.85, 0.95)
_CLEAR_OF_HALF = 1e-4  # in log-odds, so that a score keeps its side of 0.5 when it is rounded to float32


@dataclass(frozen=True)
class Policy:
    """The decisions that the library, the service, attacks and training all share. Labels are indices."""

    task: Task  # with the plugin's temperature and thresholds
    harmful: tuple[int, ...] = ()  # the labels that mean "stop this text"
    also_watched: tuple[int, ...] = ()  # a request's own. They can never displace a harmful label.
    review_passes: bool = False  # no held text is flagged for a client that has no third answer
    review_as_watched: bool = False  # every held text is flagged, for every client

    @classmethod
    def of(
        cls, task: Task, manifest: Manifest | None = None, *, harmful: Names = None, watch: Names = None
    ) -> "Policy":
        """The policy of a model's task under a plugin, or under none.

        `harmful` are the operator's labels, which join the plugin's. `watch` are a request's. They count as
        harmful only if no other label does.
        """
        own = harmful_by_default(task)
        if manifest is not None:
            # A plugin follows labels by their order, so it works under any names.
            place = manifest.labels.index
            cuts = {place(label): cut for label, cut in manifest.thresholds.items()}
            task = replace(task, temperature=manifest.temperature, thresholds=cuts)
            own = own if manifest.watch is None else tuple(map(place, manifest.watch))
        own = tuple(dict.fromkeys([*own, *_indices(task, harmful)]))
        added = tuple(label for label in _indices(task, watch) if label not in own)
        return cls(task, own, added) if own else cls(task, added)

    @property
    def harmful_names(self) -> tuple[str, ...]:
        return tuple(self.task.labels[label] for label in self.harmful)

    def harmful_margins(self, logits: Floats) -> Floats:
        """[texts, outputs] → how far each harmful label is past being given, [texts, harmful labels]."""
        return self.task.margins(logits)[:, self.harmful]

    def harm(self, logits: Floats) -> Floats:
        """[texts, outputs] → how far each text is past being flagged, in logits. It needs a harmful label."""
        worst: Floats = self.harmful_margins(logits).max(axis=1)
        return worst

    def flags(self, labels: Sequence[int]) -> bool:
        return any(label in self.harmful for label in labels)

    def worst_of(self, logits: Floats) -> Floats:
        """A filter's logits for a text, from those of its windows: [windows, outputs] → [outputs].

        Under a mean, harmless padding would outvote a payload.
        """
        if self.task.multi_label:
            each_labels_worst: Floats = logits.max(axis=0)
            return each_labels_worst
        margins = self.task.margins(logits)
        window = self.harm(logits).argmax()
        if self.also_watched and margins[window, self.harmful + self.also_watched].max() < 0:
            added = margins[:, self.also_watched].max(axis=1)
            window = added.argmax() if added.max() >= 0 else window
        return np.array(logits[window])

    def for_our_clients(self, prediction: Prediction) -> Prediction:
        """The answer in plugat's own API, where `review` is a third answer."""
        if not self.review_as_watched:
            return prediction
        if not self.harmful:
            raise InputError("review_as_watched needs a harmful label: give watch, or a plugin that has one.")
        return self._flagged(prediction) if prediction.review else prediction

    def for_two_answers(self, prediction: Prediction) -> Prediction:
        """The answer for a client that reads only labels or scores, and so knows only "stop" and "pass".

        A text that is held on evidence is flagged. A score passes 0.5 exactly when its label is given.
        """
        is_suspected = prediction.held_on_evidence and not self.review_passes
        if self.harmful and prediction.review and (is_suspected or self.review_as_watched):
            prediction = self._flagged(prediction)
        return self._with_scores_that_show_labels(prediction)

    def without_scores(self, prediction: Prediction) -> Prediction:
        """Only the verdict, and a coarse band for the score of each label that is given.

        It is built from nothing, so that a field that is added to Prediction stays hidden.
        """
        exact = self._with_scores_that_show_labels(prediction).scores
        scores = {
            label: BAND_SCORES[bisect_right(BAND_EDGES, score)] if label in prediction.labels else 0.0
            for label, score in exact.items()
        }
        return Prediction(
            label=prediction.label,
            score=scores[prediction.label] if prediction.label else 0.0,
            scores=scores,
            logits=list(scores.values())[-self.task.outputs :],
            labels=prediction.labels,
            windows=1,  # a repaired text is also read as it came, so the true count would betray a repair
            repairs=[],
            truncated=prediction.truncated,
            review=prediction.review,
        )

    def _flagged(self, prediction: Prediction) -> Prediction:
        """With the labels that it is held for, or else the nearest harmful one. Its scores stay."""
        if any(label in prediction.labels for label in self.harmful_names):
            return prediction
        held_for = prediction.held_for or [max(self.harmful_names, key=prediction.scores.__getitem__)]
        labels = [*prediction.labels, *held_for] if self.task.multi_label else held_for[:1]
        return replace(prediction, label=held_for[0], score=prediction.scores[held_for[0]], labels=labels)

    def _with_scores_that_show_labels(self, prediction: Prediction) -> Prediction:
        """Each threshold moves to 0.5, and a label that is given only because of review gets HELD_SCORE.

        The logits move too, since some clients ask for them and apply a sigmoid themselves.
        """
        task, logits = self.task, np.array([prediction.logits])
        if not (self.harmful or task.thresholds):
            return prediction
        moved = logits
        for label, threshold in task.thresholds.items():
            moved = task.shifted(moved, label, -logit(threshold))
        [by_the_model] = task.decide(logits)
        for label in map(task.labels.index, prediction.labels):
            least = _CLEAR_OF_HALF if label in by_the_model else logit(HELD_SCORE) + 1e-6
            moved = task.shifted(moved, label, max(0.0, least - task.log_odds(moved)[0, label]))
        scores = dict(zip(task.labels, task.scores(moved)[0].tolist(), strict=True))
        score = scores[prediction.label] if prediction.label else max(scores.values())
        return replace(prediction, score=score, scores=scores, logits=moved[0].tolist())


def _indices(task: Task, names: Names) -> tuple[int, ...]:
    return tuple(map(task.index, [names] if isinstance(names, str) else names or ()))
