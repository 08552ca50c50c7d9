"""The product's methods, and with them those that exist only for the papers' tables."""

from collections.abc import Mapping
from functools import partial

from plugat_trainer.baselines.flooding import Flood, flooding_x
from plugat_trainer.baselines.infobert import Critic, infobert
from plugat_trainer.baselines.tavat import TokenPerturbations, tavat
from plugat_trainer.methods.catalogue import METHODS, BuildMethod, Method, MethodSetup


def _tavat(setup: MethodSetup) -> Method:
    base, lexicon = setup.model.base, setup.plugin.lexicon
    entries = base.vocabulary_size + (len(lexicon.words) if lexicon else 0)
    table = TokenPerturbations(entries, base.embedding_size, noise=setup.recipe.noise)
    return Method(partial(tavat, recipe=setup.recipe, table=table), [table])


def _infobert(setup: MethodSetup) -> Method:
    critic = Critic(setup.model.base.hidden_size)
    return Method(partial(infobert, recipe=setup.recipe, critic=critic), [critic])


def _flooding_x(setup: MethodSetup) -> Method:
    flood = Flood(setup.recipe.flood_level)
    return Method(partial(flooding_x, flood=flood), [flood])


ALL_METHODS: Mapping[str, BuildMethod] = {
    **METHODS,
    "tavat": _tavat,
    "infobert": _infobert,
    "flooding-x": _flooding_x,
}
