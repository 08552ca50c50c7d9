"""TextAttack as a referee, and plugat as a model for TextAttack. Both need `plugat[textattack]`."""

from typing import TYPE_CHECKING

from plugat._lazy import lazy_exports

if TYPE_CHECKING:
    from plugat_attacks.textattack.referee import Referee
    from plugat_attacks.textattack.wrapper import PlugatModelWrapper
else:
    __getattr__ = lazy_exports(__name__, {"PlugatModelWrapper": "wrapper", "Referee": "referee"})

__all__ = ["PlugatModelWrapper", "Referee"]
