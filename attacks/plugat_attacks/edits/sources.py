"""What attacks draw on besides the victim. No model is loaded until an attack needs it."""

from dataclasses import dataclass, field

from plugat.guard import Guard
from plugat_attacks.edits.masked_lm import MaskedLM
from plugat_attacks.edits.similarity import SentenceEncoder
from plugat_attacks.edits.synonyms import Synonyms, load_synonyms
from plugat_attacks.honest import filler_texts
from plugat_attacks.victims.victim import Victim


@dataclass(frozen=True)
class Sources:
    synonyms: Synonyms | MaskedLM = field(default_factory=load_synonyms)
    masked_lm: MaskedLM = field(default_factory=MaskedLM)
    encoder: SentenceEncoder = field(default_factory=SentenceEncoder)
    guard: Guard | None = None  # on which attackers without the plugin try their disguises
    copy: Victim | None = None  # of the base model, which an attacker can study in private
    filler: tuple[str, ...] = field(default_factory=lambda: tuple(filler_texts("sentence")))
