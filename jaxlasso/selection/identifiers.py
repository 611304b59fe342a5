"""Columns that name rows or subjects, in a file or a data frame.

Such a column measures nothing, but often follows the order in which samples were collected or sorted, and so
predicts the target in this table and in no other. It is recognised by its name and by how its values repeat.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from jaxlasso.selection.labels import MISSING_AMONG_NUMBERS, meant_as_numbers

FEW_LEVELS = 10  # a category seldom has more, and a study seldom has fewer subjects
LONGEST_EXACT = 2**53  # float64 rounds whole numbers past this, and would take two identifiers for one
_LEAST_ROWS = 5  # in fewer rows, any column may never repeat
_LEAST_ROWS_BY_VALUES = 20  # to judge by values alone: a short series of doses may well be 1, 2, 3, ...
_DISTINCT_NUMBERS = 0.95  # of the rows; a few cells are blank or repeated once rows have been added or copied
_DISTINCT_LABELS = 0.75  # of the filled cells; most levels then have one row, and can teach a model nothing
_WIDEST_SPAN = 1.5  # of a row number, per row: up to a third of the rows may have been deleted
_MOST_COUNTERS = 3  # more columns that count the rows are ranks, or a design
_MOST_WHOLE = 100  # a table of clinical records seldom has more columns of whole numbers
_MANY_TIES = 10  # where a measurement would tie this often, it has no tie with probability e^-10
_FEW_WORDS = 4  # under a name such as `donor`, so few words are kinds of donor rather than their names
_IN_RUNS = 0.75  # of the repeats lie just below their like. Of random draws from three labels, a third do
_TIES_BY_CHANCE = 3  # times those of a uniform spread: a bell-shaped or skewed measurement ties more often

_PEOPLE = ("patient", "subject", "subj", "participant", "person", "individual", "donor", "volunteer", "respondent")
_SUBJECTS = (*_PEOPLE, "proband", "animal", "mouse", "rat")
# Alone, these are as often a flag or a measurement: pt is also the prothrombin time.
_SUBJECTS_BEFORE_ID = ("pt", "pat", "sub", "usubj", "case", "child", "student", "user", "customer", "client")
_INITIALS = ("pid", "sid", "eid", "iid", "rid", "uid")  # or a measurement: SID is also the strong ion difference
_SAMPLES = ("sample", "specimen", "barcode", "accession", "uuid", "mrn", *_INITIALS)
_COUNTERS = ("row", "rowid", "rowname", "rownames", "index", "idx", "obs", "observation", "record", "serial", "case")
_NUMBERINGS = ("no", "nr", "num", "number", "code", "key")
_QUANTITIES = ("age", "year", "month", "week", "day", "hour", "minute", "time", "dose", "concentration", "temperature")
_CLASSIFICATIONS = ("grade", "stage", "genotype", "icd", "diagnosis")
_DESIGN = ("batch", "plate", "run", "lane", "site", "centre", "center", "visit", "date", *_CLASSIFICATIONS)
_ENDINGS = ("id", "identifier", "name", *_SUBJECTS, *_SAMPLES, *_COUNTERS, *_NUMBERINGS)
_ID = f"(id|identifier|name|{'|'.join(_NUMBERINGS)})"
# What R, pandas and Arrow call row numbers that had no name.
_MADE_UP = re.compile(r"X(\.\d+)?|V1|(\.\.\.\d+)?|level_\d+|__index_level_\d+__")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+|\d+")  # PatientID is two words, and BID is one


class Naming(Enum):
    """What a column's name says."""

    SUBJECT_ID = auto()  # patient_id, ID
    SUBJECT = auto()  # patient, which may also be a flag
    SAMPLE = auto()  # sample_id, pid
    DESIGN_ID = auto()  # batch_id
    OTHER_ID = auto()  # store_id
    COUNTER = auto()  # row, obs
    NUMBERING = auto()  # lab_number, but also cell_number
    NAMELESS = auto()
    QUANTITY = auto()  # age
    DESIGN = auto()  # batch
    OTHER = auto()


_NAMINGS = {
    naming: re.compile(pattern)
    for naming, pattern in {
        Naming.SUBJECT_ID: f"id|identifier|(.* )?({'|'.join(_SUBJECTS + _SUBJECTS_BEFORE_ID)}) ?{_ID}",
        Naming.SUBJECT: "|".join(_SUBJECTS),
        Naming.SAMPLE: f"({'|'.join(_SAMPLES)})|(.* )?({'|'.join(_SAMPLES)}) ?{_ID}",
        Naming.COUNTER: rf"({'|'.join(_COUNTERS)})( ?{_ID})?|unnamed \d+",
        Naming.DESIGN_ID: f"(.* )?({'|'.join(_DESIGN + _QUANTITIES)}) id",
        Naming.OTHER_ID: ".* (id|identifier)|name",
        Naming.QUANTITY: f"(.* )?({'|'.join(_QUANTITIES)})s?( .*)?",
        Naming.DESIGN: f"(.* )?({'|'.join(_DESIGN)})s?( .*)?",
        Naming.NUMBERING: f"(.* )?({'|'.join(_NUMBERINGS)})",
        Naming.NAMELESS: r"column \d+",
    }.items()
}
_OF_SUBJECTS = (Naming.SUBJECT_ID, Naming.SUBJECT, Naming.SAMPLE)
_OF_ROWS = (*_OF_SUBJECTS, Naming.DESIGN_ID, Naming.OTHER_ID, Naming.COUNTER)


class Kind(Enum):
    ROW_NUMBER = "row number"
    IDENTIFIER = "identifier"
    SUBJECT = "subject"  # an identifier that repeats
    MAYBE_IDENTIFIER = "maybe an identifier"
    MAYBE_SUBJECT = "maybe a subject"
    FEATURE = "feature"


LEFT_OUT = (Kind.ROW_NUMBER, Kind.IDENTIFIER, Kind.SUBJECT)


class Column(NamedTuple):
    name: str
    distinct: np.ndarray  # sorted floats, or labels as objects
    codes: np.ndarray  # each row's position in `distinct`; −1 where it is missing

    @classmethod
    def of(cls, name: str, values: np.ndarray) -> Column:
        """From floats with NaN, or labels with None."""
        present = np.not_equal(values, np.array(None)) if values.dtype == object else ~np.isnan(values)
        codes = np.full(len(values), -1)
        distinct, codes[present] = np.unique(values[present], return_inverse=True)
        return cls(name, distinct, codes)

    @property
    def is_text(self) -> bool:
        return bool(self.distinct.dtype == object)

    @property
    def filled(self) -> int:
        return int(np.count_nonzero(self.codes >= 0))

    @property
    def repeats(self) -> bool:
        return len(self.distinct) < self.filled

    @property
    def counts(self) -> np.ndarray:
        return np.bincount(self.codes[self.codes >= 0], minlength=len(self.distinct))

    @property
    def is_arranged(self) -> bool:
        """Whether the values repeat by design, and not as random draws do: equally often, or in runs of rows."""
        in_runs = np.count_nonzero(np.diff(self.codes[self.codes >= 0]) == 0)
        return self.repeats and bool(np.ptp(self.counts) == 0 or in_runs >= _IN_RUNS * (self.counts - 1).sum())

    @property
    def is_serial(self) -> bool:
        """Whether the labels differ only in their digits, as P01, P02, ... do."""
        stems = {re.sub(r"\d+", "0", label) for label in self.distinct} if self.is_text else set()
        return len(stems) == 1 and bool(re.fullmatch(r"[^\W\d]\D*0.*", stems.pop()))


class Finding(NamedTuple):
    kind: Kind
    column: Column


def naming(name: str) -> Naming:
    if re.fullmatch(r"x\d*|t|(?i:(.*[ _.])?copy.?number)", name):  # but not X, which is R's name for row numbers
        return Naming.QUANTITY
    words = " ".join(_WORD.findall(name)).lower()
    return next((found for found, pattern in _NAMINGS.items() if pattern.fullmatch(words)), Naming.OTHER)


def may_tell(name: str) -> bool:
    """False for nearly every name that says nothing, at a hundredth of the cost of `naming`."""
    return name.lower().rstrip(" .#_)").endswith(_ENDINGS) or name.startswith("Unnamed: ")


def names_rows(name: str) -> bool:
    """Whether the name is an identifier's."""
    return may_tell(name) and naming(name) in _OF_ROWS


def names_a_count(name: str) -> bool:
    """Whether a column that counts the rows is called so, unlike `cycle`, which may be a quantity."""
    return naming(name) in (*_OF_ROWS, Naming.NUMBERING, Naming.NAMELESS) or bool(_MADE_UP.fullmatch(name))


def may_be_initials(name: str) -> bool:
    return name.lower() in _INITIALS


def holds_numbers(name: str, numbers: np.ndarray, words: Collection[str]) -> bool:
    """Whether a column with these cells is one of numbers. An identifier with 103b among them is one of labels."""
    if not names_rows(name):
        return meant_as_numbers(numbers, words)
    return all(word.lower() in MISSING_AMONG_NUMBERS for word in words) and not (abs(numbers) > LONGEST_EXACT).any()


def find_identifiers(
    names: Sequence[str], numbers: np.ndarray, others: Sequence[Column], first: str
) -> dict[str, Finding]:
    """The verdict on each of `others`, and on those columns of `numbers` that deserve a look.

    `names` are those of the columns of `numbers`, and `first` is the name of the table's first column.
    """
    suspects = {j for j, name in enumerate(names) if name == first or may_tell(name)}
    suspects |= set(few_whole(numbers).tolist())
    counters = _may_count_rows(numbers)
    are_ranks = len(counters) > _MOST_COUNTERS
    suspects |= set() if are_ranks else set(counters.tolist())
    # In a table of large counts, the first column is no different from the next.
    stands_out = not are_ranks and not (len(names) > 1 and _seldom_repeats(Column.of(names[1], numbers[:, 1])))
    found = {}
    for column in [*(Column.of(names[j], numbers[:, j]) for j in sorted(suspects)), *others]:
        kind = _kind(column, leads=column.name == first and stands_out)
        if are_ranks and kind is Kind.ROW_NUMBER and not names_rows(column.name) and not _is_ordered(column):
            kind = Kind.FEATURE
        found[column.name] = Finding(kind, column)
    return found


def few_whole(numbers: np.ndarray) -> np.ndarray:
    """The positions of columns that begin with whole numbers, unless they are so many as to be counts or genotypes."""
    whole = np.flatnonzero(~(np.nan_to_num(numbers[:_LEAST_ROWS]) % 1).any(axis=0))
    return whole if len(whole) <= _MOST_WHOLE else whole[:0]


def _may_count_rows(numbers: np.ndarray) -> np.ndarray:
    """The positions of columns that could be row numbers. The first rows rule out nearly all the others."""
    rows = len(numbers)
    head = np.sort(numbers[:_LEAST_ROWS_BY_VALUES], axis=0)
    with np.errstate(invalid="ignore"):
        steps = np.diff(head, axis=0)
        # Two of these rows may be blank or repeated.
        is_distinct = ((steps >= 1) & (steps <= _WIDEST_SPAN * rows)).sum(axis=0) >= len(steps) - 2
        hopeful = np.flatnonzero(is_distinct & (np.fmax.reduce(head, axis=0) - head[0] <= _WIDEST_SPAN * rows))
        values = np.sort(numbers[:, hopeful], axis=0)
        count = (np.diff(values, axis=0) >= 1).sum(axis=0) + 1
        span = np.fmax.reduce(values, axis=0) - values[0] + 1
    return hopeful[(count >= max(_LEAST_ROWS, _DISTINCT_NUMBERS * rows)) & (span <= _WIDEST_SPAN * count)]


def is_whole(column: Column) -> bool:
    values = column.distinct
    return not column.is_text and bool((np.isfinite(values) & (values == np.round(values))).all())


def _seldom_repeats(column: Column) -> bool:
    count, rows = len(column.distinct), len(column.codes)
    if not column.is_text:
        return count >= max(_LEAST_ROWS, _DISTINCT_NUMBERS * rows) and is_whole(column)
    never = count == column.filled > 1 and rows >= _LEAST_ROWS
    return never or count > max(FEW_LEVELS, _DISTINCT_LABELS * column.filled)


def _kind(column: Column, leads: bool) -> Kind:
    seldom = _seldom_repeats(column)
    if len(column.distinct) < 2 or not (seldom or may_tell(column.name)):
        return Kind.FEATURE
    says = naming(column.name)
    if not (column.is_text or is_whole(column)):
        return _fractions(column, says)
    if column.repeats and not seldom and may_be_initials(column.name) and _repeats_as_measured(column):
        return Kind.FEATURE
    if column.repeats and says in _OF_SUBJECTS:
        return _repeating_subject(column, says)
    if column.repeats and says is Naming.OTHER_ID and len(column.distinct) > FEW_LEVELS:
        return Kind.SUBJECT if seldom else Kind.MAYBE_SUBJECT
    if not seldom:
        is_sparse_id = says in _OF_ROWS and not column.repeats and column.filled >= _LEAST_ROWS
        return Kind.IDENTIFIER if is_sparse_id else Kind.FEATURE
    if column.is_text:
        is_subject = column.repeats and column.is_serial and says not in (Naming.QUANTITY, Naming.DESIGN)
        return Kind.SUBJECT if is_subject else Kind.IDENTIFIER
    return _distinct_numbers(column, says, leads)


def _fractions(column: Column, says: Naming) -> Kind:
    """Subjects may be numbered within sites, as 1.001. But a bare ID is also an inner diameter."""
    if says is Naming.SUBJECT_ID and column.name.lower() != "id":
        return Kind.SUBJECT if column.repeats else Kind.IDENTIFIER
    is_subject = says in _OF_SUBJECTS and len(column.distinct) > FEW_LEVELS and column.is_arranged
    return Kind.SUBJECT if is_subject else Kind.FEATURE


def _repeats_as_measured(column: Column) -> bool:
    """Whether whole numbers tie about as often as measurements over their span would, and in no pattern."""
    if column.is_text or column.is_arranged:
        return False
    span, counts = column.distinct[-1] - column.distinct[0] + 1, column.counts
    is_numbering = column.distinct[0] in (0, 1) and span == len(counts) > FEW_LEVELS
    return not is_numbering and bool(counts @ (counts - 1) <= _TIES_BY_CHANCE * column.filled**2 / span)


def _repeating_subject(column: Column, says: Naming) -> Kind:
    """With few values, `patient` may be a flag, `animal` a species and `sample` a tissue."""
    count = len(column.distinct)
    if says is Naming.SUBJECT_ID:
        return Kind.SUBJECT
    if count == 2:
        return Kind.FEATURE
    if not column.is_text or all(re.search(r"\d", label) for label in column.distinct):
        return Kind.SUBJECT if says is Naming.SUBJECT or count > FEW_LEVELS else Kind.MAYBE_SUBJECT
    if count > max(FEW_LEVELS, len(column.codes) / FEW_LEVELS):
        return Kind.SUBJECT
    may_be_names = says is Naming.SUBJECT and count > _FEW_WORDS and column.is_arranged
    return Kind.MAYBE_SUBJECT if may_be_names or count > FEW_LEVELS else Kind.FEATURE


def _distinct_numbers(column: Column, says: Naming, leads: bool) -> Kind:
    count, span = len(column.distinct), column.distinct[-1] - column.distinct[0] + 1
    counts_rows = span == count or (span <= _WIDEST_SPAN * count and _is_ordered(column))
    if says in _OF_ROWS:
        return Kind.ROW_NUMBER if counts_rows else Kind.IDENTIFIER
    is_long = count >= _LEAST_ROWS_BY_VALUES
    if counts_rows and says is not Naming.QUANTITY and (is_long or says in (Naming.NUMBERING, Naming.NAMELESS)):
        return Kind.ROW_NUMBER
    # The birthday problem: so many measurements over this span would tie about count² / (2 span) times.
    looks_assigned = not column.repeats and count**2 / (2 * span) >= _MANY_TIES
    if says is Naming.NUMBERING:
        # Numbers that are handed out have one width, and counts seldom do. NO is also nitric oxide.
        has_one_width = len(f"{column.distinct[0]:.0f}") == len(f"{column.distinct[-1]:.0f}") and column.name != "NO"
        is_doubtful = looks_assigned or _is_ordered(column) or (has_one_width and not column.repeats)
    else:
        is_doubtful = leads and (says is Naming.NAMELESS or (says is Naming.OTHER and looks_assigned))
    return Kind.MAYBE_IDENTIFIER if is_long and is_doubtful else Kind.FEATURE


def _is_ordered(column: Column) -> bool:
    steps = np.diff(column.codes[column.codes >= 0])
    return bool((steps >= 0).all() or (steps <= 0).all())
