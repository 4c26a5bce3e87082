"""What the page shows of one word of a translation: its stem, its features and its other forms."""

from __future__ import annotations

import math
from typing import Any

from onmt_lmm.api import Model
from onmt_lmm.errors import InputError
from onmt_lmm.inference.confidence import words_of
from onmt_lmm.text.words import has_letter, join_words

_MOST_FORMS = 8


def forms_of(model: Model, source: str, translation: str, place: int) -> dict[str, Any]:
    """Each form comes with the `start` that a translation has if it takes that form."""
    words = words_of(translation, source)
    if not 0 <= place < len(words):
        raise InputError(f"the translation has no word {place}, counting from 0")
    (latents,) = model.features([source], [translation])
    # The model's own words may begin with a language tag.
    text = words[place].text
    later = [word.text for word in words[place:]].count(text)
    if len(same := [latent for latent in latents if latent.text == text]) < later:
        raise InputError(f"the model does not spell {text} as one word")
    forms = (form for form in model.inflect(same[-later]) if has_letter(form.text))
    ranked = sorted(forms, key=lambda form: -form.pattern_log_prob - form.log_prob)
    listed = [
        {
            "text": form.text,
            "probability": math.exp(form.pattern_log_prob + form.log_prob),
            "features": [*map(float, form.features)],
            "start": join_words([*words[:place], words[place]._replace(text=form.text)]),
        }
        for form in ranked[:_MOST_FORMS]
    ]
    found = {"word": text, "features": same[-later].features.tolist(), "forms": listed}
    if model.info.options["lmm_paradigms"] and " " not in text:
        analysis = model.analyse(text)
        found |= {"stem": analysis.stem, "ending": analysis.ending, "frame": analysis.frame}
    return found
