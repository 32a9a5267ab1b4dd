"""Which elements a formula names when its letter case is wrong or doubtful, if it is no word."""

import re
from itertools import islice, product

from mlattice.chemistry.counting import SYMBOL_PATTERN, count_atoms
from mlattice.chemistry.elements import BY_NAME, NOBLE_GASES, NUMBER, SYMBOL
from mlattice.chemistry.plausibility import can_be_neutral, is_in_written_order
from mlattice.errors import RefusalError

_LETTERS = re.compile(r"([A-Za-z]+)")
_TOKEN = re.compile(r"[A-Z][a-z]*|[a-z]+")
_MOST_READINGS = 4
_PLUTONIUM = 94
_RADIOACTIVE_TRACES = {"Po", "At", "Rn", "Fr", "Ra"}
# Nobody who types "po4" or "no3" means polonium or nobelium.
_LIKELY = {symbol for number, symbol in SYMBOL.items() if number <= _PLUTONIUM}
_LIKELY -= _RADIOACTIVE_TRACES

_WORDS = re.compile(r"[A-Za-z ()]+|[A-Za-z ]{5,}[0-9]+")
"""Text that could be words, perhaps numbered: with counts inside it, it is meant as a formula."""
_MOST_UNCOUNTED = 4
"""A guess of more symbols than this, none with a count, is a word's letters."""
_CARBOXYL = re.compile(r"COO|OOC")
_ABBREVIATIONS = {"YBCO", "BSCCO", "BFO", "BBO", "BSO", "CIS", "KDP", "DKDP", "KNN", "YSO", "nan"}
"""Those that no rule tells from a formula. `nan` is a table's missing value."""


def _word_readings(word: str) -> list[str]:
    """The first few ways to cut a run of letters into element symbols."""
    tails: list[list[str]] = [[] for _ in word] + [[""]]
    for start in reversed(range(len(word))):
        for end in (start + 2, start + 1):
            if end <= len(word) and (symbol := word[start:end].capitalize()) in _LIKELY:
                tails[start] += [symbol + tail for tail in tails[end]]
        del tails[start][_MOST_READINGS:]
    return tails[0]


def _readings(text: str) -> list[str]:
    parts = [_word_readings(part) if part.isalpha() else [part] for part in _LETTERS.split(text)]
    return ["".join(choice) for choice in islice(product(*parts), _MOST_READINGS)]


def resolve_case(text: str, notes: list[str]) -> str:
    """`text` with true element symbols. A guess adds a sentence to `notes`."""
    tokens = _TOKEN.findall(text)
    unknown = [token for token in tokens if token not in NUMBER]
    if not unknown and not text.isupper():
        return text
    readings = [reading for reading in _readings(text) if reading != text]
    if text in _ABBREVIATIONS or (not unknown and _is_capital_word(text, readings)):
        raise RefusalError(
            f"'{text}' is a word or abbreviation, not a formula: write the compound's elements "
            "with their counts, such as YBa2Cu3O7. If every count is 1, write the ones."
        )
    # TIO2 could be read with tritium, but never means it.
    if not unknown and not (readings and "T" in tokens):
        if readings:
            notes.append(
                f"{text} was read as written, as {', '.join(dict.fromkeys(tokens))}. "
                f"If you meant {' or '.join(readings)}, write it so."
            )
        return text

    if symbol := BY_NAME.get(text.lower()):
        hint = "".join(f", or {reading} for that compound" for reading in readings[:1])
        raise RefusalError(f"'{text}' is a name, not a formula: write {symbol}{hint}.")
    for token in unknown:
        has_variable = token[-1] in "xyz" and (token[:-1] in NUMBER or len(token) == 1)
        if has_variable and not (text.islower() and readings):
            raise RefusalError(f"'{token[-1]}' needs a number: write each count, as in TiO1.95.")
    if readings and _WORDS.fullmatch(text) and not any(map(_is_like_formula, readings)):
        raise RefusalError(
            f"'{text}' is a word, not a formula: write element symbols and counts, such as SiO2. "
            f"If you do mean {readings[0]}, write it with those capitals."
        )
    if len(readings) > 1:
        raise RefusalError(
            f"'{text}' could be {' or '.join(readings)}: write each symbol with its capital."
        )
    if readings:
        notes.append(f"'{text}' was read as {readings[0]}: element symbols have a fixed case.")
        return readings[0]
    raise RefusalError(_why_unreadable(text, unknown[0]))


def _is_short_and_ordered(text: str) -> bool:
    symbols = SYMBOL_PATTERN.findall(text)
    is_short = len(symbols) <= _MOST_UNCOUNTED or not text.isalpha()
    return is_short and (is_in_written_order(symbols) or "(" in text)


def _is_like_formula(reading: str) -> bool:
    """Whether a chemist would write these symbols so. Calcite only happens to spell CAlCITe."""
    if " " in reading:
        return all(map(_is_like_formula, reading.split()))
    symbols = SYMBOL_PATTERN.findall(reading)
    if len(symbols) <= 1:
        return True
    # Two metals make an alloy, but far more words than alloys are three metals.
    is_compound = len(symbols) == 2 or not reading.isalpha() or can_be_neutral(count_atoms(reading))
    return is_compound and _is_short_and_ordered(reading) and NOBLE_GASES.isdisjoint(symbols[1:])


def _is_capital_word(text: str, readings: list[str]) -> bool:
    """Whether capitals that are each a symbol are a word or acronym all the same: SNOW, ITO."""
    if not (text.isalpha() and text.isupper()) or len(text) < 3 or _CARBOXYL.search(text):
        return False
    if "T" not in text and _is_short_and_ordered(text):  # nobody means tritium
        return False
    return not any(map(_is_like_formula, readings))


def _why_unreadable(text: str, token: str) -> str:
    if len(token) > 3:
        if token[-1] in "xyz" and text.islower() and _readings(text[:-1]):
            return f"'{token[-1]}' needs a number: write each count, as in TiO1.95."
        return f"'{text}' is not a formula: write element symbols and counts, such as SiO2."
    return f"'{token}' is not an element: write element symbols and counts, such as SrTiO3."
