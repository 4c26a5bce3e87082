import numpy as np
import pytest

from onmt_lmm.text.endings import Ending, patterns_of


@pytest.mark.parametrize("classes", [1, 2, 4, 7, 10, 40])
def test_rounding_does_not_choose_the_patterns(classes):
    """Another CPU or another number of threads rounds otherwise."""
    random = np.random.default_rng(classes)
    endings = [
        Ending("".join(random.choice([*"adeiklmnr"], 4)), frozenset(map(str, range(stems))), 1000)
        for stems in random.integers(30, 80, size=classes)
    ]
    company = random.poisson(300 * random.random((classes, 50)) ** 6).astype(float)
    patterns = patterns_of(endings, company, 10)
    assert len({*patterns}) == classes
    for _ in range(5):
        rounded = company * (1 + 1e-14 * random.normal(size=company.shape))
        assert patterns_of(endings, rounded, 10) == patterns
