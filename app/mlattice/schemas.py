"""Requests and replies. The OpenAPI page is built from these descriptions."""

from itertools import islice
from typing import Annotated, Any, Literal, TypedDict, cast

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, WithJsonSchema
from pydantic_core import ErrorDetails, PydanticCustomError

from mlattice.crystal.systems import SYSTEM_NAMES
from mlattice.limits import MAX_ATOMS, MAX_BATCH, MAX_CANDIDATES, MAX_FORMULA_LENGTH, MAX_STRUCTURES

_LARGEST_Z = 1_000_000
_MOST_FIELDS = 20


def _from_numpy(value: Any) -> Any:
    """A NumPy scalar as Python's own. Going by its digits keeps float32's 0.99 at 0.99."""
    if isinstance(value, np.floating):
        return float(str(value))
    return value.item() if isinstance(value, np.generic) else value


def _number(value: Any) -> Any:
    value = _from_numpy(value)
    if isinstance(value, bool):
        raise PydanticCustomError("number_type", "Input should be a number, not true or false")
    return value


def _z(value: Any) -> Any:
    value = _from_numpy(value)
    if isinstance(value, str):
        value = value.strip().lower()
        if value.replace(".", "", 1).isdecimal():
            value = float(value)
    if value is None or value == "auto":
        return value
    if type(value) in (int, float) and 1 <= value <= _LARGEST_Z and value % 1 == 0:
        return int(value)
    raise PydanticCustomError(
        "z_value",
        f'Input should be "auto" or a whole number from 1, for at most {MAX_ATOMS:,} atoms',
    )


def _space_group(value: Any) -> Any:
    value = _from_numpy(value)
    if type(value) is float and value.is_integer():
        return int(value)
    if value is None or type(value) in (int, str):
        return value
    raise PydanticCustomError("space_group_type", "Input should be a number or a symbol")


def _word(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


class CrystalRequest(BaseModel):
    """A formula, and whatever else is known of the crystal."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    formula: str = Field(
        description="Such as NaCl, Ca(OH)2, CuSO4·5H2O or La0.7Sr0.3MnO3. Without `z`, whole "
        "counts that share a factor (Na4Cl4) are the cell's contents, unless they are an alloy's "
        "atomic percent (Ni80Fe20) or the measured cell holds several of them (S8).",
        json_schema_extra={"minLength": 1, "maxLength": MAX_FORMULA_LENGTH},
    )
    crystal_system: str | None = Field(
        None,
        description=f"One of {', '.join(SYSTEM_NAMES)}, in any letter case; rhombohedral means "
        "trigonal. Inferred if absent.",
    )
    space_group: Annotated[int | str | None, BeforeValidator(_space_group)] = Field(
        None,
        description="A number from 1 to 230, or a Hermann–Mauguin symbol such as Fm-3m or P21/c. "
        "It implies the crystal system.",
    )
    z: Annotated[
        int | Literal["auto"] | None,
        BeforeValidator(_z),
        WithJsonSchema(
            {"anyOf": [{"type": "integer", "minimum": 1}, {"const": "auto"}, {"type": "null"}]}
        ),
    ] = Field(
        None,
        description="How many times the formula, as written, occurs in the conventional cell. "
        '"auto" infers it for any formula.',
    )
    target: Annotated[Literal["measured", "dft"] | None, BeforeValidator(_word)] = Field(
        None,
        description="`measured`: the cell that a lab would measure at room temperature and "
        "pressure, in the phase that it would find. `dft`: the Materials Project's computed cell, "
        "led by the ground state. If absent, `measured`, unless the model has no such cells.",
    )
    confidence: Annotated[
        float, Field(ge=0.5, le=0.99, allow_inf_nan=False), BeforeValidator(_from_numpy)
    ] = Field(0.9, description="Coverage of a prediction's intervals.")

    @property
    def wanted(self) -> int:
        """How many candidates or structures the request asks for."""
        return 0


class PredictRequest(CrystalRequest):
    """A formula, and whatever else is known of the crystal."""

    top_k: Annotated[int, Field(ge=0, le=MAX_CANDIDATES), BeforeValidator(_number)] = Field(
        0, description="How many candidate cells to return."
    )

    @property
    def wanted(self) -> int:
        """How many candidates the request asks for."""
        return self.top_k


class StructuresRequest(CrystalRequest):
    """A formula, whatever else is known of the crystal, and how many structures to give."""

    count: Annotated[int, Field(ge=1, le=MAX_STRUCTURES), BeforeValidator(_number)] = Field(
        5, description="The most structures to return."
    )

    @property
    def wanted(self) -> int:
        """How many structures the request asks for."""
        return self.count


def validated[Request: BaseModel](kind: type[Request], fields: Any) -> Request:
    """`fields` as a request, or pydantic's `ValidationError`."""
    if isinstance(fields, dict) and len(fields) > _MOST_FIELDS:  # each unknown one costs an error
        fields = dict(islice(fields.items(), _MOST_FIELDS))
    return cast("Request", kind.__pydantic_validator__.validate_python(fields))


def explain(error: ErrorDetails, kind: type[BaseModel]) -> str:
    """One of pydantic's errors as a sentence that names the field."""
    if error["type"] == "extra_forbidden":
        known = ", ".join(kind.model_fields)
        return f"Unknown field {str(error['loc'][-1])[:40]!r}: the fields are {known}."
    if error["type"] == "model_type":
        is_batch = kind is BatchRequest
        example = '{"items": [{"formula": "NaCl"}]}' if is_batch else '{"formula": "NaCl"}'
        return f"A request is an object such as {example}."
    if error["type"] == "too_long":
        return f"A batch holds at most {MAX_BATCH} items: split it."
    return "".join(f"{name}: " for name in error["loc"][-1:]) + error["msg"] + "."


def problems(error: ValidationError) -> list[ErrorDetails]:
    """The first few things wrong with a request."""
    return error.errors(include_url=False, include_context=False, include_input=False)[:5]


def _about(description: str) -> Any:
    return Field(description=description)


class Cell(TypedDict):
    """A conventional cell."""

    cell_formula: Annotated[str, _about("Every atom of the conventional cell.")]
    z: Annotated[
        float,
        _about(
            "How many times the formula, as written, occurs in the cell. "
            "Shared sites can make it fractional."
        ),
    ]
    ordered: Annotated[bool, _about("False if elements share a site, or one is partly empty.")]
    crystal_system: Annotated[str, _about("The crystal system. Trigonal uses hexagonal axes.")]
    a: Annotated[float, _about("Edge a, in Å.")]
    b: Annotated[float, _about("Edge b, in Å.")]
    c: Annotated[float, _about("Edge c, in Å.")]
    alpha: Annotated[float, _about("The angle between b and c, in degrees.")]
    beta: Annotated[float, _about("The angle between a and c, in degrees.")]
    gamma: Annotated[float, _about("The angle between a and b, in degrees.")]
    volume: Annotated[float, _about("The volume of this very cell, in Å³.")]


class Candidate(Cell):
    """A plausible cell, in its space group's standard setting."""

    probability: Annotated[
        float,
        _about("The chance that the group and z are right, edges within 5% and angles within 5°."),
    ]
    space_group: Annotated[int, _about("The space group's number.")]
    space_group_symbol: Annotated[str, _about("Its Hermann–Mauguin symbol.")]
    bravais_lattice: Annotated[str, _about("Family and centring, such as cF or hR.")]


class Intervals(TypedDict):
    """Lower and upper bounds. They hold if what was inferred is right."""

    a: Annotated[tuple[float, float], _about("In Å.")]
    b: Annotated[tuple[float, float], _about("In Å.")]
    c: Annotated[tuple[float, float], _about("In Å.")]
    alpha: Annotated[tuple[float, float], _about("In degrees.")]
    beta: Annotated[tuple[float, float], _about("In degrees.")]
    gamma: Annotated[tuple[float, float], _about("In degrees.")]
    volume: Annotated[tuple[float, float], _about("In Å³.")]


class Prediction(Cell):
    """The most probable cell, which is the first candidate's."""

    formula: Annotated[str, _about("The request's formula.")]
    n_atoms: Annotated[float, _about("Atoms in the cell; fractional if sites are partly empty.")]
    space_group: Annotated[int | None, _about("The request's space group, as a number.")]
    predicted_space_group: Annotated[int, _about("The space group of this cell.")]
    predicted_space_group_symbol: Annotated[str, _about("Its Hermann–Mauguin symbol.")]
    target: Annotated[str, _about("Which kind of cell this is: measured or dft.")]
    known: Annotated[
        bool, _about("Whether the model was fitted on a cell of this composition: recall, if so.")
    ]
    inferred: Annotated[list[str], _about("Which of crystal_system and z were inferred.")]
    probability: Annotated[float, _about("The chance that they are right; 1 if there are none.")]
    volume_per_atom: Annotated[float, _about("In Å³.")]
    density: Annotated[float, _about("In g/cm³.")]
    intervals: Annotated[Intervals, _about("Bounds with the requested coverage.")]
    candidates: Annotated[list[Candidate], _about("Up to top_k cells, most probable first.")]
    warnings: Annotated[list[str], _about("Sentences on guesses made and limits reached.")]
    model_version: Annotated[str, _about("The version of the model that answered.")]


class Site(TypedDict):
    """One orbit of equivalent atoms."""

    species: Annotated[dict[str, float], _about("Each element's occupancy.")]
    wyckoff: Annotated[str, _about("The Wyckoff position, such as 4a.")]
    x: Annotated[float, _about("One of the atoms, in fractions of a.")]
    y: Annotated[float, _about("In fractions of b.")]
    z: Annotated[float, _about("In fractions of c.")]


class Structure(Cell):
    """A whole crystal structure, in its space group's standard setting and first origin choice."""

    probability: Annotated[float, _about("The chance that this is the compound's structure.")]
    space_group: Annotated[int, _about("The space group's number.")]
    space_group_symbol: Annotated[str, _about("Its Hermann–Mauguin symbol.")]
    bravais_lattice: Annotated[str, _about("Family and centring, such as cF or hR.")]
    sites: Annotated[list[Site], _about("One for each orbit.")]
    cif: Annotated[str, _about("The same structure as CIF text.")]


class StructuresReply(TypedDict):
    """Starting structures for a search."""

    formula: Annotated[str, _about("The request's formula.")]
    target: Annotated[str, _about("Which kind of cell they have: measured or dft.")]
    known: Annotated[bool, _about("Whether the model was fitted on a cell of this composition.")]
    structures: Annotated[list[Structure], _about("Up to count, most probable first.")]
    warnings: Annotated[list[str], _about("Sentences on guesses made and limits reached.")]
    model_version: Annotated[str, _about("The version of the model that answered.")]


class Failure(TypedDict):
    """A batch item that was refused."""

    formula: Annotated[str | None, _about("The item's formula, if it had one.")]
    error: Annotated[str, _about("The cause and, where there is one, the fix.")]


class BatchRequest(BaseModel):
    """Many requests, each answered or refused on its own."""

    model_config = ConfigDict(extra="forbid")

    items: list[Any] = Field(max_length=MAX_BATCH, description="Requests as for /predict.")


class BatchReply(TypedDict):
    """The answers to a batch."""

    results: Annotated[list[Prediction | Failure], _about("One for each item, in order.")]
