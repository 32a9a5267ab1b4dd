"""Turns a formula as people type or paste it into a clean one. All that is doubtful stops here."""

import re
import unicodedata

from mlattice.chemistry.letter_case import resolve_case
from mlattice.chemistry.lists import check_lines, check_separators, check_spaces
from mlattice.chemistry.zeros import check_zeros
from mlattice.errors import RefusalError
from mlattice.limits import MAX_BRACKET_DEPTH

_MARKUP = re.compile(r"\\(?:ce|mathrm|text|rm)(?![a-z])|</?sub>|\$|\((?:s|cr)\)\s*$")
_SUBSCRIPT = re.compile(r"_\{([^{}]*)\}|_(?=[0-9a-z.])")
_VULGAR_FRACTION = re.compile(r"([0-9]*)([¼-¾⅐-⅞])")
_FRACTION = re.compile(r"(?<![0-9.])(?:\(([0-9]+)/([0-9]+)\)|([0-9]+)/([0-9]+))(?![0-9.])")
_PUNCTUATION = str.maketrans(
    dict.fromkeys("·•∙⋅・●×", "*") | dict.fromkeys("−–—‐‑⁻", "-") | {"⁄": "/", "∕": "/", "⁺": "+"}
)
_GROUP_AFTER_COMMA = re.compile(r"[^,.]*[1-9],(?:1[0-9]{2}|2[0-2][0-9]|230)")  # TiO2,136
_CLOSING = {"(": ")", "[": "]", "{": "}"}
_PARTS = re.compile(r"\*|\.(?= ?[A-Z(\[{])")
_COEFFICIENT = re.compile(r"([0-9.]*)(.*)")
_ION = "is an ion, not a crystal: give the neutral compound, with no charges."

# Checked in order. "{0}" is the matched text, "{1}" its first group, "{text}" the whole formula.
_REFUSALS = [
    (re.compile(pattern), message)
    for pattern, message in [
        (
            r"^([α-ω][′']?|[0-9]+[A-Z]|[a-z]+|[A-Z][a-z]{2,}) ?- ?(?=[A-Z(][A-Za-z0-9(])",
            "'{1}' names a phase: send the bare formula, and choose the phase with space_group.",
        ),
        (
            r"(?<=[0-9A-Za-z)]) ?[-+±] ?[0-9.]*([a-z])(?![a-z0-9])|([δεΔ])",
            "'{1}' needs a number: write each count, as in Li0.5CoO2.",
        ),
        (r"[0-9][eE][-+]?[0-9]", "A count is too large or has an exponent: write plain numbers."),
        (r"[-+][0-9]*$|[0-9][-+](?![0-9.])|\+|\^", "'{text}' " + _ION),
        (r"-", "A formula has no hyphens or negative counts: write it like LiFePO4."),
        (
            r"\((I{2,3}|IV|VI{1,3})\)",
            "'{0}' is an oxidation state: leave it out, and give the neutral compound.",
        ),
        (r"\((aq|g|l)\)$", "'{0}' is not a solid: give the crystal's formula alone."),
        (r":", "The dopant's amount is missing: write the counts, as in Y1.9Eu0.1O3."),
        (r",", "The ratio is missing at the comma: write the counts, as in (Mg0.9Fe0.1)2SiO4."),
        (
            r"[0-9] +[0-9]",
            "Two numbers meet at '{0}'. For a hydrate use the raised dot, as in CuSO4·5H2O.",
        ),
    ]
]
_STRANGER = re.compile(r"[^A-Za-z0-9.*()\[\]{} ]")
DOTTED_ADDUCT = re.compile(
    r"(?:(?<=[A-Za-z)\]}])|(?<=[1-9])|(?<=[1-9]0))\.(?=[0-9][0-9.]*\(?(?:[HD]2O|NH3)\)?(?:$|[.*]))"
    r"|(?:(?<=O)|(?<=O[1-9]))\.(?=[1-9][0-9]?[A-Z][a-z]?[0-9]?O[0-9]?(?:$|[.*][0-9]*[A-Z]))"
)
_BRACED = re.compile(r"\{([^{}]+)\}")  # what \ce{…} leaves
_BAD_NUMBER = re.compile(r"\.[0-9]*\.|\.(?![0-9A-Z(\[{])|[(\[{][0-9.]")


def normalize(text: str, notes: list[str]) -> str:
    """Plain ASCII symbols, counts and brackets. A guess adds a sentence to `notes`."""
    check_lines(text)
    text = _to_ascii(text).rstrip(",; ")
    if match := _BRACED.fullmatch(text):
        text = match[1].strip()
    if not text:
        raise RefusalError("The formula is empty: write one such as NaCl.")
    check_separators(text)
    for pattern, message in _REFUSALS:
        if match := pattern.search(text):
            group = match[match.lastindex or 0]
            raise RefusalError(message.format(match[0], group, text=text))
    if match := _STRANGER.search(text):
        name = unicodedata.name(match[0], "a control character").title()
        raise RefusalError(
            f"{match[0]!r} ({name}, U+{ord(match[0]):04X}) cannot be part of a formula: "
            "retype it in Latin letters and digits."
        )
    if not any(map(str.isalpha, text)):
        raise RefusalError(f"'{text}' names no element: write a formula such as NaCl.")
    _check_brackets(text)
    check_zeros(text)
    spaced = resolve_case(text, notes)
    text = spaced.replace(" ", "")
    if DOTTED_ADDUCT.search(text):
        raise RefusalError(
            f"The dot in '{text}' could join a hydrate or be a decimal point. For a hydrate or "
            f"adduct use the raised dot or '*': {DOTTED_ADDUCT.sub('·', text, count=1)}. "
            "For a fractional count, write each element once, or put this one last."
        )
    if match := _BAD_NUMBER.search(text):
        raise RefusalError(f"'{match[0]}' is not a count that follows an element or bracket.")
    joined = _join_parts(text)
    if " " in spaced:
        for part in _PARTS.split(spaced):
            check_spaces(part.lstrip("0123456789. "), notes)
    return joined


def _to_ascii(text: str) -> str:
    """Undo typesetting: subscripts, markup, invisible characters, fractions, decimal commas."""
    if not text.isascii():
        text = "".join(char for char in text if unicodedata.category(char) != "Cf")
        text = text.translate(_PUNCTUATION)
        if any(unicodedata.name(char, "").startswith("SUPERSCRIPT") for char in text):
            raise RefusalError(
                "A superscript is the charge of an ion or a mass number, not a count: "
                "give the neutral compound, with plain or subscript digits."
            )
        text = _VULGAR_FRACTION.sub(
            lambda match: f"{int(match[1] or 0) + unicodedata.numeric(match[2]):.12f}", text
        )
        text = unicodedata.normalize("NFKC", text).translate(_PUNCTUATION)
    text = _SUBSCRIPT.sub(lambda match: match[1] or "", _MARKUP.sub("", text))
    text = _FRACTION.sub(_decimal, " ".join(text.split()))
    if not _GROUP_AFTER_COMMA.fullmatch(text):
        text = re.sub(r"(?<=[0-9]),(?=[0-9])", ".", text)
    return re.sub(r"(\.[0-9]+), ?(?=[A-Z][a-z]?[0-9]*\.[0-9])", r"\1", text)  # (Mg0.9,Fe0.1)


def _decimal(match: re.Match[str]) -> str:
    top, bottom = (float(number) for number in match.groups() if number)
    if not bottom:
        raise RefusalError(f"The count {match[0]} divides by zero.")
    return f"{top / bottom:.12f}"


def _check_brackets(text: str) -> None:
    expected: list[str] = []
    for char in text:
        if char in _CLOSING:
            expected.append(_CLOSING[char])
            if len(expected) > MAX_BRACKET_DEPTH:
                raise RefusalError(f"Brackets nest more than {MAX_BRACKET_DEPTH} deep.")
        elif char in ")]}" and (not expected or expected.pop() != char):
            raise RefusalError(f"The bracket '{char}' closes nothing that was opened.")
    if expected:
        raise RefusalError(f"A bracket is not closed: '{expected[-1]}' is missing.")
    if re.search(r"[(\[{] *[)\]}]", text):
        raise RefusalError("A pair of brackets is empty.")


def _join_parts(text: str) -> str:
    """`MgSO4*7H2O` becomes `(MgSO4)(H2O)7`."""
    parts = _PARTS.split(text)
    joined = ""
    for part in parts:
        coefficient, body = _COEFFICIENT.findall(part)[0]
        if not body:
            raise RefusalError("A dot must stand between two formulas, as in CuSO4·5H2O.")
        if coefficient and len(parts) == 1:
            raise RefusalError(
                f"A formula cannot start with a number: send {body}, and z for the cell's size."
            )
        if sum(map(body.count, "([{")) != sum(map(body.count, ")]}")):
            raise RefusalError("A dot must stand outside all brackets, as in CuSO4·5H2O.")
        joined += f"({body}){coefficient}" if len(parts) > 1 else body
    return joined
