"""The entries of `evaluate_pairs`, whose negatives were counted and not kept."""

from __future__ import annotations

from gpuauc._backends.keys import Array
from gpuauc._backends.types import Tally
from gpuauc._evaluation.entries import Entries
from gpuauc._ranking.tally import count_up_to
from gpuauc._ranking.thresholds import last_keys


class PairOutline(Entries):
    """An entry may hold several scores, from its ``first_keys`` down to its own key."""

    def __init__(self, outline: Tally, first_keys: Array) -> None:
        super().__init__(outline)
        self._first_keys = first_keys

    def require_scores(self, question: str) -> None:
        raise ValueError(
            f"{question} needs every pair's score, and evaluate_pairs has only counted the "
            "negative pairs. Score a random sample of the pairs, and pass it to gpuauc.evaluate()."
        )

    def require_independence(self) -> None:
        raise ValueError(
            "Pairs that share an identity are not independent, so this interval would be far too "
            "narrow. Given about 1,000 identities or more, split them at random into 10 groups, "
            "call evaluate_pairs on each, and take a t interval of the 10 ROC AUCs."
        )

    def around_threshold(self, threshold: float) -> Tally:
        tally = self.tally
        for key in last_keys(tally, threshold):
            depth = count_up_to(tally, tally.keys, key)
            if depth < len(tally.tp) and self._first_keys[depth].item() <= key:
                raise ValueError(
                    "This threshold lies among negative pairs that were only counted together. "
                    "Name it beforehand, with evaluate_pairs(..., thresholds=[...])."
                )
        return tally

    def stored(self) -> tuple[Tally, dict[str, Array]]:
        return self.tally, {"first_keys": self._first_keys}
