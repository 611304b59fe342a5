"""Which text is a missing value, which spellings are one label, and which columns are meant as numbers.

Files and data frames both follow these rules.
"""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

import numpy as np

MISSING_LEVEL = "(missing)"
MISSING = (
    *("NA", "N/A", "n/a", "NaN", "nan", "<NA>", "?", "NULL", "null"),
    *("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!"),
)
# Among numbers these mean "missing"; among labels they may be labels, as in +/- or None/Mild/Severe.
MISSING_AMONG_NUMBERS = frozenset({"-", "--", "–", "—", ".", "na", "n.a.", "n/a", "nan", "none", "missing"})

_JOINER = re.compile(r"_|\b-\b")
_GENOTYPE = re.compile(r"((\w)/?\2)+")
_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0+")
_MEASUREMENT = re.compile(r"[<>≤≥~]? ?-?\d+([.,]\d+)?( ?[^\d\s]{1,8})?")
_PAST_A_LIMIT = re.compile(
    r"[<>≤≥].*|(below|above) .*|[lu]?lo[dq]|b(dl|ld|lq|ql|loq)|oor.*|n\.? ?d\.?|not detected|undetect.*|undetermined",
    re.I,
)
_FEW_CODES = 5  # as many numbers as a scale such as 0, 1, 2, "3 or more" has
_MANY_VALUES = 10  # more labels of the form "12.5 mg" than a list of doses has


def tidy(text: str) -> str:
    """One spelling for text that looks the same: composed accents, single spaces, no control codes."""
    if text.isascii() and text.isprintable() and "  " not in text:
        return text
    return " ".join(re.sub(r"\x1b\[[\d;]*m|[\0-\x08\x0e-\x1f]", "", unicodedata.normalize("NFC", text)).split())


def loosely(name: str) -> str:
    """What is left of a name when letter case, spacing and character width are set aside."""
    return " ".join(_JOINER.sub(" ", unicodedata.normalize("NFKC", name).casefold()).split())


def label_key(label: str) -> str:
    """Labels with one key are one category. Yes and 'yes.' are, as are 2 and 2.0; AA, Aa and aa are not."""
    if whole := _WHOLE_NUMBER.fullmatch(label):
        return whole[1]
    key = loosely(label).rstrip(".") or label
    return label if _GENOTYPE.fullmatch(key) else key


def other_spellings(counts: Mapping[str, int]) -> dict[str, str]:
    """For each label that is a rarer spelling of another, that other."""
    commonest: dict[str, str] = {}
    usual = {label: commonest.setdefault(label_key(label), label) for label, _ in Counter(counts).most_common()}
    # Alleles such as A and a, or Ab and aB, differ in nothing but case.
    if len(commonest) == 1 and all(len(label) <= 2 and label.isalpha() and label.lower() != "no" for label in counts):
        return {}
    return {label: spelling for label, spelling in usual.items() if spelling != label}


def match_levels(labels: Sequence[str], levels: Sequence[str]) -> list[int]:
    """Each label's position among a model's levels, or −1. A spelling that fits two levels fits neither."""
    exact = {level: k for k, level in enumerate(levels)}
    if all(label in exact for label in labels):
        return [exact[label] for label in labels]
    by_key: dict[str, int] = {}
    for k, level in enumerate(levels):
        key = label_key(level)
        by_key[key] = -1 if key in by_key else k
    return [exact[label] if label in exact else by_key.get(label_key(label), -1) for label in labels]


def is_past_a_limit(word: str) -> bool:
    """Whether a word stands for a value that an assay could not measure, as <LOD does."""
    return bool(_PAST_A_LIMIT.fullmatch(word))


def meant_as_numbers(numbers: np.ndarray, words: Collection[str]) -> bool:
    """Whether a column with these cells holds numbers, so that a word in it is a mistake and not a category."""
    if not len(words):
        return True
    counts = {word: count for word, count in Counter(words).items() if word.lower() not in MISSING_AMONG_NUMBERS}
    if len(numbers):
        values = np.unique(numbers)
        most_codes = len(counts) if (values != np.round(values)).any() else max(_FEW_CODES, len(counts))
        if len(numbers) >= sum(counts.values()) or len(values) > most_codes or all(map(is_past_a_limit, counts)):
            return True
    # Values such as "12.5 mg" or "<0.1" would otherwise become one category each.
    return (
        len(counts) > _MANY_VALUES
        and all(_MEASUREMENT.fullmatch(word) for word in counts)
        and len({re.sub(r"[\d.,-]", "", word) for word in counts}) <= 2
        and any(re.search(r"[ <>.,]", word) for word in counts)
    )
