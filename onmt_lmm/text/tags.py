"""Morphological tags, as UniMorph writes them (https://unimorph.github.io/schema)."""

from __future__ import annotations

import re
from collections.abc import Iterable

Tags = tuple[str, ...]  # the part of speech, and then the features

# Universal Dependencies' names that are not UniMorph's when in capitals.
_PAIRS = (
    "NOUN:N VERB:V PRON:PRO CCONJ:CONJ SCONJ:CONJ NUMBER=SING:SG NUMBER=PLUR:PL NUMBER=DUAL:DU "
    "TENSE=PAST:PST TENSE=PRES:PRS TENSE=IMP:PST+IPFV TENSE=PQP:PST+PRF ASPECT=IMP:IPFV "
    "ASPECT=PERF:PFV MOOD=CND:COND MOOD=SUB:SBJV VERBFORM=FIN:FIN VERBFORM=INF:NFIN "
    "VERBFORM=PART:V.PTCP VERBFORM=CONV:V.CVB VERBFORM=VNOUN:V.MSDR VERBFORM=GER:V.MSDR "
    "DEGREE=CMP:CMPR DEGREE=SUP:SPRL DEFINITE=IND:INDF VOICE=CAU:CAUS CASE=PAR:PRT CASE=TRA:TRANS "
    "GENDER=COM:MASC+FEM MOOD=GEN:MOOD=GEN"
)
_RENAMED = dict(pair.split(":") for pair in _PAIRS.split())
# The value of any other feature keeps its name, since it would be ambiguous alone: Reflex=Yes.
_BY_VALUE = "ANIMACY ASPECT CASE DEFINITE EVIDENT GENDER MOOD NUMBER PERSON POLARITY TENSE VOICE"
_OWNER, _OWNERS = "PERSON[PSOR]", "NUMBER[PSOR]"


def parse_tags(text: str) -> Tags:
    """Reads `N;LOC;SG`, or the same as a treebank has it: `NOUN|Case=Loc|Number=Sing`."""
    names = re.findall(r"[^;|\s]+", text.upper())
    return from_universal(names) if "=" in text else (*names,)


def from_universal(names: Iterable[str]) -> Tags:
    tags, features = [], {}
    for name in map(str.upper, names):
        feature, _, value = name.partition("=")
        if feature in (_OWNER, _OWNERS):
            features[feature] = value
        else:
            tags.append(_RENAMED.get(name, value if feature in _BY_VALUE.split() else name) or name)
    if features:
        tags.append(f"PSS{features.get(_OWNER, '')}{features.get(_OWNERS, '')[:1]}")
    return (*tags,)


def written(tags: Tags) -> str:
    return ";".join(tags)
