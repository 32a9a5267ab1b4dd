"""A formula's readings, its occupancy of a space group, and the tally of groups and z."""

import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlattice.chemistry.formula import parse
from mlattice.crystal import wyckoff
from mlattice.crystal.handedness import EITHER_HAND
from mlattice.crystal.systems import SYSTEM_OF_GROUP
from mlattice.model import symmetry
from mlattice.model.cells import describe
from mlattice.model.features import Contents
from mlattice.model.occupancy import MISFIT, ORDERED, SHARED, VACANT, occupancy
from mlattice.model.readings import parents, reductions


def counts_of(*symbols):
    return st.dictionaries(st.sampled_from(symbols), st.integers(1, 12), min_size=1, max_size=3)


SALTS = given(counts_of("K", "Sr", "Ti", "Fe", "Al"), counts_of("O", "F", "Cl"), st.integers(1, 6))


def contents_of(formula):
    return Contents.of([parse(formula)], [1])


def written(counts, factor=1):
    return "".join(f"({symbol}){count * factor}" for symbol, count in counts.items())


@SALTS
def test_whole_counts_reduce_by_element_and_merged_by_kind(predictor, cations, anions, factor):
    [scales] = reductions(predictor.model.elements, contents_of(written(cations | anions, factor)))
    own = math.gcd(*cations.values(), *anions.values())
    merged = math.gcd(sum(cations.values()), sum(anions.values()))
    assert 1 / scales == pytest.approx([own * factor, merged * factor])


@pytest.mark.parametrize(
    ("formula", "atoms"),
    [
        ("Ba0.6Sr0.4TiO3", 5),
        ("Ba1.2Sr0.8Ti2O6", 5),
        ("Mn0.33Co0.33Ni0.33O", 1.99),
        ("Mn0.92O", 1.92),
        ("Cr0.4O0.6", 5),
        ("Ag0.3Au0.7", 1),
        ("Ag0.03Au0.07", 1),
        ("(CeO2)0.9(Gd2O3)0.1", 3.2 / 1.1),
    ],
)
def test_fractional_counts_reduce_to_the_smallest_set_of_sites(predictor, formula, atoms):
    [(scale, _)] = reductions(predictor.model.elements, contents_of(formula))
    assert scale * parse(formula).n_atoms == pytest.approx(atoms)


@pytest.mark.parametrize(
    ("formula", "parent"),
    [
        ("Ba0.6Sr0.4TiO3", "BaTiO3"),
        ("Ba0.8Sr1.2Ti2O5.8", "Sr2Ti2O6"),
        ("Mg1.2Fe0.8SiO4", "MgFeSiO4"),
        ("Na0.1WO3", "WO3"),
        ("Ag0.3Au0.7", "Au"),
    ],
)
def test_the_parent_of_fractional_counts_is_the_nearest_compound(predictor, formula, parent):
    [numbers], [counts] = parents(predictor.model.elements, contents_of(formula))
    found = {number: count for number, count in zip(numbers, counts, strict=True) if number}
    assert found == pytest.approx(dict(zip(*parse(parent)[:2], strict=True)))


def seated(predictor, formula, group, z):
    contents = contents_of(formula)
    cells, _ = describe(predictor.model.elements, contents)
    return occupancy(group, contents.counts[0], cells[0], float(z))


@SALTS
def test_sites_are_full_when_the_elements_or_their_kinds_fit(predictor, cations, anions, z):
    kinds = [sum(cations.values()), sum(anions.values())]
    for group in (2, 14, 62, 139, 166, 194, 205, 221, 225, 227):
        found = seated(predictor, written(cations | anions), group, z)
        if wyckoff.fits(group, [*cations.values(), *anions.values()], z):
            assert found == ORDERED
        else:
            assert found != ORDERED
            assert (found == SHARED) == wyckoff.fits(group, kinds, z)


@pytest.mark.parametrize(
    ("formula", "group", "z", "expected"),
    [
        ("KRbCl2", 225, 2, SHARED),
        ("K0.5Rb0.5Cl", 225, 4, SHARED),
        ("Nb4C3", 225, 1, VACANT),
        ("K0.9Cl0.9", 225, 4, VACANT),
        ("KCl", 225, 2, MISFIT),
        ("K0.5Rb0.5Cl", 225, 1, MISFIT),
        ("KHO", 216, 4, ORDERED),
        ("KH0.25O", 225, 4, SHARED),
    ],
)
def test_sites_may_be_shared_or_partly_empty_but_not_mostly(predictor, formula, group, z, expected):
    assert seated(predictor, formula, group, z) == expected


def plain_tally(groups, zs, chances, unit):
    """The labels in order with their chances, and the chance of the first one's system and z."""
    own = chances * (zs > 0) * np.where(zs % unit, symmetry._SPLIT_FORMULA, 1)
    of_label, of_system = Counter(), Counter()
    for group, z, chance in zip(groups, zs, own * chances[zs > 0].sum() / own.sum(), strict=True):
        if z:
            of_label[EITHER_HAND[group], z] += chance
            of_system[SYSTEM_OF_GROUP[group], z] += chance
    [(likeliest, chance)] = of_system.most_common(1)
    labels = [(*label, share) for label, share in of_label.most_common()]
    first = next(one for one in labels if (SYSTEM_OF_GROUP[one[0]], one[1]) == likeliest)
    return [first, *(one for one in labels if one != first)], chance


def test_like_labels_are_summed_and_the_likeliest_system_and_z_leads():
    rng, shape = np.random.default_rng(0), (50, 12)
    groups = rng.choice([12, 14, 15, 62, 152, 154, 166, 225], shape).astype(np.int64)
    zs, chances = rng.choice([0, 0.8, 1, 2, 4], shape), rng.random(shape, np.float32) / 12
    units = rng.choice([1.0, 2.0], len(zs))
    found = symmetry.tally(symmetry.Labels(groups, zs, chances, None), units)
    for i, (labels, count, first) in enumerate(zip(*found, strict=True)):
        expected, chance = plain_tally(groups[i], zs[i], chances[i], units[i])
        labels[:, 0] = EITHER_HAND[labels[:, 0].astype(int)]
        assert labels[:count] == pytest.approx(np.array(expected), rel=1e-4)
        assert first == pytest.approx(chance, rel=1e-4)
