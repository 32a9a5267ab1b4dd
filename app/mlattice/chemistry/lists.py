"""More than one formula in the text: a pasted list, or a formula with its space group."""

import re

from mlattice.chemistry.counting import SYMBOL_PATTERN, count_atoms
from mlattice.chemistry.elements import NONMETALS
from mlattice.chemistry.plausibility import has_enough_oxygen, is_anion, is_in_written_order
from mlattice.errors import RefusalError

_ONE_AT_A_TIME = "send one formula at a time, or a list as a batch"
_SPACE_GROUPS = 230
_GROUP = re.compile(r"[(\[{]_*[)\]}][0-9.]*")
_LINE_BREAK = re.compile(r"[\t-\r\x85\u2028\u2029]\s*[A-Za-z(\[]")
_SEPARATOR = re.compile(
    r"(?<=[A-Za-z0-9)\]}])(?: ?[,;|&/] ?| (?:\+|and|or|vs\.?) )(?=[A-Za-z(\[{])"
)
_QUOTED_LIST = re.compile(r"""(?<=['"]), ?(?=['"])""")
_TRAILING_NUMBER = re.compile(
    r"(?P<formula>[^A-Za-z]*+.+?)(?<![ ,;])(?P<mark>[ ,;]*(?:[(\[] ?)?(?:#|(?i:no\.|sg)) ?"
    r"| ?[(\[,;] ?| )(?P<number>[1-9][0-9]{0,2})[)\]]?"
)
_TRAILING_SYMBOL = re.compile(
    r"(?P<formula>[^A-Za-z]*+.+?)[ ,;(\[]+(?![A-Z][a-z]? ?[0-9]{0,3}(?:[)\]][0-9]*)?$)"
    r"(?P<symbol>[PABCIFR](?: ?(?:-?[1-6]_?[1-5]?|[abcdemn]|/[abcdemn])){1,6}+)[)\]]?"
)
_SPACED_COUNT = re.compile(r"(?<=[A-Za-z)\]}]) (?=[0-9])")
_LARGEST_SPACED_COUNT = {False: 13, True: 99}
"""A last number up to this is a subscript copied from a PDF (NaZn 13), by whether others are."""
_SPACE_INSIDE = re.compile(r" (?=[0-9.)\]}])|(?<=[(\[{]) ")
_AFTER_SPACED_COUNT = re.compile(r"([A-Z][a-z]?) [0-9.]+ (?=([A-Z][a-z]?))")


def check_separators(text: str) -> None:
    """Refuse a space group after the formula, and formulas with punctuation between them."""
    if match := _TRAILING_SYMBOL.fullmatch(text):
        raise RefusalError(_with_space_group(match["formula"], match["symbol"]) + ".")
    match = _TRAILING_NUMBER.fullmatch(text)
    if match and int(match["number"]) <= _SPACE_GROUPS:
        formula, mark, number = match.groups()
        advice = _with_space_group(formula, number)
        if mark == "," and formula[-1].isdigit():
            raise RefusalError(f"{advice}. If it is a decimal, write {formula}.{number}.")
        if mark != " " or formula[-1].isdigit():
            raise RefusalError(f"{advice}.")
        if int(number) > _LARGEST_SPACED_COUNT[bool(_SPACED_COUNT.search(formula))]:
            raise RefusalError(f"{advice}. If it is a count, write {formula}{number}.")
    if match := _SEPARATOR.search(_outside_brackets(text)) or _QUOTED_LIST.search(text):
        raise RefusalError(
            f"'{match[0].strip()}' separates several formulas: {_ONE_AT_A_TIME}. "
            "For elements that share a site, write their ratio, as in Mg0.9Fe0.1O."
        )


def check_lines(text: str) -> None:
    """Refuse a pasted column or row of a table."""
    if _LINE_BREAK.search(text.strip()):
        raise RefusalError(f"The text has several lines or columns: {_ONE_AT_A_TIME}.")


def check_spaces(part: str, notes: list[str]) -> None:
    """Refuse compounds side by side, in clean text. Spaces may part elements and ions: Ca CO3."""
    words = _words(part)
    compounds = [word for word in words if _is_compound(word, is_first=word == words[0])]
    if len(words) == 1:
        return
    joined = "".join(words)
    guess = f"'{part.strip()}' was read as one compound, {joined}."
    if not compounds:
        if joined.isalpha() and NONMETALS.isdisjoint(words):  # Cu Ag Au
            notes.append(guess)
        return
    compound = SYMBOL_PATTERN.findall(compounds[0])
    place = words.index(compounds[0])
    before, after = _lone_elements(words[:place]), _lone_elements(words[place + 1 :])
    if (
        (len(compounds) > 1 and not _is_split_oxide(words))
        or not set(compound).isdisjoint(before + after)
        or not is_in_written_order([*before, compound[0]])
        or not is_in_written_order([compound[-1], *after])
    ):
        raise RefusalError(
            f"'{part}' reads as several formulas: {_ONE_AT_A_TIME}. "
            f"If it is one compound, write {joined}, or join a hydrate's parts with '·'."
        )
    if len(compounds) > 1 or before or (after and not NONMETALS.isdisjoint(compound)):
        notes.append(guess)


def _words(part: str) -> list[str]:
    """Split at the spaces outside brackets, but not at those that only set off a count."""
    part = _SPACE_INSIDE.sub("", _AFTER_SPACED_COUNT.sub(_closed_up, part.strip()))
    gaps = [gap.start() for gap in re.finditer(" ", _outside_brackets(part))]
    ends = zip([-1, *gaps], [*gaps, None], strict=True)
    return [part[start + 1 : end].replace(" ", "") for start, end in ends]


def _closed_up(match: re.Match[str]) -> str:
    """A PDF puts spaces around each subscript. Only a metal after an anion starts a new formula."""
    is_cation = match[2] not in NONMETALS and match[2] not in "HD"
    return match[0] if match[1] in NONMETALS and is_cation else match[0].strip()


def _is_compound(word: str, is_first: bool) -> bool:
    """Whether the word could stand alone, unlike an element, a bracketed group or PO4."""
    counts = count_atoms(word)
    is_ion = not is_first and len(counts.keys() - {"H"}) <= 2 and is_anion(counts)
    return len(counts) > 1 and not is_ion and not _GROUP.fullmatch(_outside_brackets(word))


def _is_split_oxide(words: list[str]) -> bool:
    """Whether cations come alone, and then the rest of their oxide: La0.7Sr0.3 MnO3."""
    cations, rest = count_atoms("".join(words[:-1])), count_atoms(words[-1])
    are_cations = cations.keys().isdisjoint(NONMETALS | rest.keys())
    return are_cations and len(rest) == 2 and has_enough_oxygen(cations | rest)


def _lone_elements(words: list[str]) -> list[str]:
    return [symbols[0] for word in words if len(symbols := SYMBOL_PATTERN.findall(word)) == 1]


def _outside_brackets(text: str) -> str:
    """The text, with underscores for all that its outermost brackets hold."""
    depth, shown = 0, []
    for char in text:
        depth -= char in ")]}"
        shown.append("_" if depth > 0 else char)
        depth += char in "([{"
    return "".join(shown)


def _with_space_group(formula: str, group: str) -> str:
    return f"'{group}' reads as a space group: send {formula} alone, and {group} as space_group"
