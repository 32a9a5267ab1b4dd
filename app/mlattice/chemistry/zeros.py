"""A zero typed for the letter O, and other digits that were never meant as a count."""

import math
import re

from mlattice.chemistry.counting import count_atoms
from mlattice.chemistry.elements import METALLOIDS, NONMETALS
from mlattice.chemistry.plausibility import can_be_neutral, has_enough_oxygen
from mlattice.errors import RefusalError

_LEADING_ZERO = re.compile(r"(?<![0-9.])0(?=[0-9])|(?<=[(\[{])0(?=[A-Z])")
_BARE_ZERO = re.compile(r"(?<![0-9.])0(?![0-9.])")
_WRITTEN_BY_PROGRAM = re.compile(r"(?<![0-9.])1(?![0-9])|[0-9]\.[0-9]")
_WATER = re.compile(r"(^|[*.(\[{] ?[0-9. ]*)([HD]2)0(?=$| ?[*)\]}])")
_HYDROXIDE = re.compile(r"(?<=O[2-4]\)[2-9])0(?=H$)")  # Ca5(PO4)30H

_SUSPECT = re.compile(r"[0-9]0[0-9]|[0-9]{3}$|^[A-Z][a-z]?20$")
"""Every formula that `check_counts` can object to has one of these."""
# Nobody writes a count of one, so Mn204 can be Mn2O4 but B105 is not B1O5.
_OXYGEN = r"0(?=(?:[2-9]|[1-9][0-9])(?:\.[0-9]+)?(?![0-9.]))"
_ELEMENT_OR_GROUP = r"(?:(?!O[0-9])[A-Z][a-z]?|(?<!\([A-Z])(?<!\([A-Z][a-z])\))"
_IN_WHOLE_COUNT = re.compile(rf"({_ELEMENT_OR_GROUP}(?:[2-9]|[1-9][0-9])){_OXYGEN}")
_IN_FRACTION = re.compile(rf"((?!O[0-9.])[A-Z][a-z]?[0-9]*\.[0-9]*[1-9]){_OXYGEN}(?=[0-9.]+$)")
_SWELLING = 4
"""A slip multiplies the atoms besides oxygen by more than this. H208 in H208C148 does not."""
_LONE_TWENTY = re.compile(r"([A-Z][a-z]?2)0")
_COMMON_M2O = {"Li2", "Cu2", "Ag2", "Tl2"}
"""No cell of twenty atoms is known for these elements. Sodium and the heavier alkalis have one."""

_LAST_COUNT = re.compile(r"([A-Z][a-z]?)((?:[1-9][0-9]?)?(?:1[0-9]{2}|2[0-2][0-9]|230))$")
"""One that ends in a space group's number of three digits."""
_MOST_ANIONS = 30
"""For each other atom. Boron and carbon are exempt: YB66, KC60."""
_ANION_FORMERS = (NONMETALS | METALLOIDS) - {"B", "C", "Si"}


def check_zeros(text: str) -> None:
    """Refuse a zero that starts a count, is a whole count, or is the O of water or hydroxide."""
    fixed = _LEADING_ZERO.sub("O", _HYDROXIDE.sub("O", _WATER.sub(r"\1\2O", text)))
    if fixed != text:
        raise RefusalError(_zero_for_oxygen(text, fixed))
    # A sweep such as Ga1In0As spells out its ones. Elsewhere a bare 0 is a slip.
    if _BARE_ZERO.search(text) and ("*" in text or not _WRITTEN_BY_PROGRAM.search(text)):
        raise RefusalError(
            f"A count of zero means no atoms: leave that element out of '{text}', "
            f"or write {_BARE_ZERO.sub('O', text)} if the zero stands for oxygen."
        )


def check_counts(text: str, counts: dict[str, float], notes: list[str]) -> None:
    """Refuse a clean formula whose count has swallowed an O or a space group's number."""
    if not _SUSPECT.search(text) or not sum(counts.values()) < math.inf:
        return
    fixed = _IN_WHOLE_COUNT.sub(r"\1O", text)
    if match := _LONE_TWENTY.fullmatch(text):
        fixed = f"{match[1]}O"
        is_slip = match[1] in _COMMON_M2O
    elif fixed != text:
        is_slip = _swallows_oxygen(counts, count_atoms(fixed))
    else:
        fixed = _IN_FRACTION.sub(r"\1O", text)
        is_slip = fixed != text and _fills_sites(counts, count_atoms(fixed))
    if is_slip:
        raise RefusalError(
            f"{_zero_for_oxygen(text, fixed)} If the count is meant, "
            "put its element in brackets, as in (Mn)204."
        )
    if len(counts) == 1:
        if fixed != text and "." not in text:
            notes.append(f"{text} was read as one element. For the oxide, write {fixed}.")
    elif (match := _LAST_COUNT.search(text)) and match[1] in _ANION_FORMERS:
        others = sum(counts.values()) - counts[match[1]]
        if float(match[2]) > _MOST_ANIONS * others >= _MOST_ANIONS:
            raise RefusalError(
                f"The count {match[2]} is too large for a compound of {match[1]}. If it holds a "
                f"space group's number, send that as space_group. If it is meant, write "
                f"({match[1]}){match[2]}."
            )


def _swallows_oxygen(written: dict[str, float], fixed: dict[str, float]) -> bool:
    """Whether the count dwarfs all others, and its zero read as O makes an oxide."""
    others = sum(fixed.values()) - fixed["O"]
    return sum(written.values()) > _SWELLING * others and has_enough_oxygen(fixed)


def _fills_sites(written: dict[str, float], fixed: dict[str, float]) -> bool:
    """Whether only the oxide's cations add up to a whole number, as in LiNi0.5Mn1.504."""
    cations = sum(fixed.values()) - fixed["O"]
    adds_up = [abs(total - round(total)) < 1e-9 for total in (sum(written.values()), cations)]
    shares_a_site = any(count % 1 for symbol, count in fixed.items() if symbol != "O")
    is_oxide = has_enough_oxygen(fixed) and can_be_neutral(fixed)
    return "O" not in written and adds_up == [False, True] and shares_a_site and is_oxide


def _zero_for_oxygen(text: str, fixed: str) -> str:
    return f"'{text}' has a zero where the letter O fits: did you mean {fixed}?"
