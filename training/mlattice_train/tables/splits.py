"""Which cells are for fitting and which for testing. A compound keeps to one side."""

import hashlib

import pandas as pd

from mlattice.chemistry.formula import Formula
from mlattice_train.report import Report, place_of

TEST_PERCENT = 20


def compound_of(formula: Formula) -> str:
    """A key that all cells of one reduced formula share."""
    total = formula.n_atoms
    pairs = zip(formula.numbers, formula.counts, strict=True)
    return " ".join([f"{number}:{count / total:.5f}" for number, count in pairs])


def percentile_of(compound: str, salt: str = "") -> int:
    """A number from 0 to 99 that is fixed for a compound, and looks random."""
    return int.from_bytes(hashlib.sha256((salt + compound).encode()).digest()[:8]) % 100


def with_splits(table: pd.DataFrame, report: Report) -> pd.DataFrame:
    """`table` with every `split` filled, and `has_split` for the rows that stated theirs."""
    has_split = table["split"].notna()
    split = _stated_by_any(table["split"], table["compound"])
    moved = table[(table["split"] == "test") & (split == "train")]
    if len(moved):
        first = moved.iloc[0]
        report(
            f"Moved {len(moved):,} test rows to train, since their compounds are in train too. "
            f"The first is {first['formula']} ({place_of(first['source'], first['line'])})."
        )
    if split.isna().any():
        family = families(table)
        split = split.where(split.notna(), _stated_by_any(split, family))
        is_test = family[split.isna()].map(percentile_of) < TEST_PERCENT
        split = split.where(split.notna(), is_test.map({True: "test", False: "train"}))
    return table.assign(split=split.astype(str), has_split=has_split)


def _stated_by_any(split: pd.Series, keys: pd.Series) -> pd.Series:
    """Train where any row with the same key says so; else test where any says that."""
    in_train, in_test = (keys.isin(keys[split == side]) for side in ("train", "test"))
    return pd.Series(None, split.index, object).mask(in_test, "test").mask(in_train, "train")


def families(table: pd.DataFrame) -> pd.Series:
    """The compound; or, as one solid solution gives away its neighbours, its set of elements."""
    is_fractional = (table["z"] % 1 > 0) | table["parsed"].map(lambda formula: not formula.is_whole)
    is_solution = table["compound"].isin(table["compound"][is_fractional])
    elements = table["parsed"][is_solution].map(lambda formula: str(formula.numbers))
    return table["compound"].mask(is_solution, elements)
