"""Synthetic answers to "What could we do better?", with ground-truth themes."""

import numpy as np
import polars as pl

# For each theme, the alternative subjects and the alternative predicates of a sentence.
_THEMES = {
    "queues": (
        "The queue at the till|Waiting at the checkout|The checkout queue|Queuing at the tills",
        "takes too long|needs more tills open|is a slow wait|needs more checkout staff",
    ),
    "parking": (
        "The car park|Parking|Finding a parking space|The parking for cars",
        "has too few spaces|is full of parked cars|needs wider spaces|needs more parking bays",
    ),
    "prices": (
        "Your pricing|The price of basics|Every price|The weekly cost",
        "is too expensive|keeps rising in price|is cheaper elsewhere|needs cheaper prices",
    ),
    "freshness": (
        "The fruit|Fresh fruit and vegetables|The fresh produce|Your vegetable aisle",
        "is never fresh|has mouldy fruit|needs fresher vegetables|has rotten produce",
    ),
    "delivery": (
        "My home delivery|The delivery van|The delivery driver|Each online delivery",
        "arrives late|missed the delivery slot|was delivered late|needs more slots",
    ),
}
_THEME_PROBABILITIES = [0.3, 0.25, 0.2, 0.15, 0.1]
_NULL_PROBABILITY = 0.05
_ENDINGS = [
    "",
    "",
    ".",
    "!",
    " at weekends.",
    " lately.",
    ", sadly.",
    " in the evening.",
    ", I think.",
]


def make_answers(n_answers: int = 600, seed: int = 0) -> pl.DataFrame:
    """Generate free-text survey answers on five themes.

    Parameters
    ----------
    n_answers : int, default=600
        The number of rows. Each answer is null with probability 0.05.
    seed : int, default=0
        The random seed.

    Returns
    -------
    polars.DataFrame
        One row per respondent, with the ground-truth label in ``theme``.

    Examples
    --------
    >>> make_answers(10).columns
    ['respondent', 'answer', 'theme']
    """
    rng = np.random.default_rng(seed)
    themes = rng.choice(list(_THEMES), n_answers, p=_THEME_PROBABILITIES).tolist()
    answers = [
        _sample_answer(theme, rng) if rng.random() > _NULL_PROBABILITY else None for theme in themes
    ]
    respondents = np.arange(n_answers) + 1
    return pl.DataFrame({"respondent": respondents, "answer": answers, "theme": themes})


def _sample_answer(theme: str, rng: np.random.Generator) -> str:
    phrases = [rng.choice(alternatives.split("|")) for alternatives in _THEMES[theme]]
    return " ".join(phrases) + str(rng.choice(_ENDINGS))
