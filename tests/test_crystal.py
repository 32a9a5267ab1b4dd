from itertools import combinations

import numpy as np
import pytest
import spglib
from hypothesis import assume, given
from hypothesis import strategies as st
from pymatgen.core import Lattice
from pyxtal.symmetry import Group

from mlattice.crystal import wyckoff
from mlattice.crystal.cell import build_cell, shapes_of, volume_of
from mlattice.crystal.space_groups import parse_group, space_group
from mlattice.crystal.systems import SYSTEM_NAMES
from mlattice.crystal.wyckoff_positions import wyckoff_positions
from mlattice.errors import RefusalError
from tests.support import PARAMETERS, check_cell

cells = st.tuples(*[st.floats(2, 40)] * 3, *[st.floats(55, 125)] * 3).map(np.array)


@given(cells)
def test_a_cell_is_rebuilt_from_its_shape_and_volume(cell):
    assume(volume_of(cell) > 0.2 * cell[:3].prod())
    assert volume_of(cell) == pytest.approx(Lattice.from_parameters(*cell).volume)
    rebuilt = build_cell(shapes_of(cell[None])[0].astype(np.float32), volume_of(cell), 0)
    assert rebuilt[:6] == pytest.approx(cell, abs=1e-3)


@given(cells, st.integers(1, 6), st.floats(10, 1e5))
def test_a_built_cell_obeys_its_system_at_the_asked_volume(cell, system, volume):
    built = build_cell(shapes_of(cell[None])[0].astype(np.float32), volume, system)
    named = dict(zip((*PARAMETERS, "volume"), built.tolist(), strict=True))
    check_cell(named | {"crystal_system": SYSTEM_NAMES[system], "space_group": 1})
    assert built[6] == pytest.approx(volume, rel=1e-3)


@pytest.mark.parametrize(
    ("number", "spellings"),
    [
        (
            225,
            [
                "225",
                "Fm-3m",
                "F m -3 m",
                "fm3m",
                "Fm3\u0304m",
                "Fm\\bar{3}m",
                "F 4/m -3 2/m",
                "Fm−3m",
            ],
        ),
        (14, ["P21/c", "P2_1/c", "P 1 21/c 1", "P2₁/c", "P2(1)/c", "14.0"]),
        (64, ["Cmce", "Cmca"]),
        (227, ["Fd-3m:2", "F d -3 m Z", "Fd-3mS", "Fd-3m (origin choice 2)", "227:1"]),
        (166, ["R-3m", "R-3m:H", "R-3mH", "R-3m:H (166)"]),
        (136, ["P4_2/mnm (136)", "P42/mnm, No. 136", "136 (P4(2)/mnm)", "P42/mnm #136"]),
        (137, ["P42/nmcZ"]),
        (5, ["C2:b1", "C2:b"]),
        (4, ["P2(1)", "P2(1) (4)"]),
        (3, ["P2 (3)"]),
        (195, ["P 2 3"]),
        (160, ["R3m"]),
        (194, ["P63/mmc", "P6_3/mmc"]),
    ],
)
def test_usual_spellings_name_the_standard_setting(number, spellings):
    assert {parse_group(text) for text in spellings} == {(number, None)}


def test_every_standard_symbol_names_its_own_group():
    for number in range(1, 231):
        assert parse_group(space_group(number).symbol) == (number, None)
        assert parse_group(Group(number, quick=True).symbol)[0] == number
    assert len({space_group(number).bravais_lattice for number in range(1, 231)}) == 14


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_every_setting_is_read_with_its_suffix_or_its_number():
    for setting in map(spglib.get_spacegroup_type, range(1, 531)):
        symbol, number = setting.international_full.replace("_", ""), setting.number
        assert parse_group(symbol)[0] == parse_group(f"{symbol} ({number})")[0] == number
        if setting.choice:
            assert parse_group(f"{symbol}:{setting.choice}")[0] == number


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Fm-3m:R", "no such choice"),
        ("Pnma:H", "no such choice"),
        ("Pm-3mZ", "no such choice"),
        ("P4/mmm:b1", "no such choice"),
        ("Fm-3m (227)", "group 225, not 227"),
    ],
)
def test_a_name_that_contradicts_itself_is_refused(text, cause):
    with pytest.raises(RefusalError, match=cause):
        parse_group(text)


@pytest.mark.parametrize(
    ("symbol", "standard"),
    [
        ("Pbnm", "Pnma"),
        ("62:cab", "Pnma"),
        ("C2:c1", "C2"),
        ("R3R", "hexagonal axes"),
        ("P21/n", "P2_1/c"),
        ("I2/a", "C2/c"),
        ("R-3c:R", "hexagonal axes"),
    ],
)
def test_another_setting_is_named_in_a_warning(symbol, standard):
    assert standard in parse_group(symbol)[1]


@pytest.mark.parametrize("value", [0, 231, -5, "", "Q2", "14.5", 10**30])
def test_what_is_no_space_group_is_refused(value):
    with pytest.raises(RefusalError, match="not a space group"):
        parse_group(value)


def test_the_wyckoff_positions_are_pyxtals():
    for number, positions in wyckoff_positions().items():
        expected = [(one.multiplicity, one.letter, one.get_dof()) for one in Group(number)]
        assert positions == expected[::-1], number
    assert list(wyckoff_positions()) == list(range(1, 231))


def fits_by_search(positions, counts):
    """The slow, plain way, on PyXtal's own table."""
    if not counts:
        return True
    reachable = {0}
    for size in {size for size, is_free in positions if is_free}:
        reachable |= {n + k for n in reachable for k in range(0, counts[0] + 1, size)}
    fixed = [i for i, (_, is_free) in enumerate(positions) if not is_free]
    return any(
        counts[0] - sum(positions[i][0] for i in taken) in reachable
        and fits_by_search([p for i, p in enumerate(positions) if i not in taken], counts[1:])
        for n in range(len(fixed) + 1)
        for taken in combinations(fixed, n)
    )


def test_wyckoff_check_agrees_with_a_plain_search():
    rng, outcomes = np.random.default_rng(0), set()
    for number in range(1, 231):
        positions = [(wp.multiplicity, wp.get_dof() > 0) for wp in Group(number)]
        for _ in range(6):
            counts, z = rng.integers(1, 5, 3).tolist(), int(rng.choice([1, 2, 3, 4, 8]))
            expected = fits_by_search(positions, [count * z for count in counts])
            assert wyckoff.fits(number, counts, z) == expected, (number, counts, z)
            outcomes.add(expected)
    assert outcomes == {True, False}
