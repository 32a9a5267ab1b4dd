"""The compiled features and bins, against plain NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlattice.model import features as f
from mlattice_train.fitting import trees

FAMILIES = [[8], [9], [17, 35, 53], [16, 34, 52], [7], [1]]


def padded(values, length):
    return np.pad(np.ravel(values), (0, length - np.size(values)))


def plain_features(table, numbers, counts):
    own, atoms = table.properties[numbers].astype(float), counts.sum()
    fractions, factor = counts / atoms, np.gcd.reduce(counts.astype(int))
    present = [fractions[np.isin(numbers, anions)].sum() > 0.15 + 1e-9 for anions in FAMILIES]
    family = [*present, True].index(True)
    volumes = table.volumes[family, numbers]
    abundant = np.lexsort([-own[:, f.MENDELEEV], -counts])
    mendeleev = np.argsort(own[:, f.MENDELEEV], kind="stable")
    places = [(abundant, 5), (mendeleev, 4), (mendeleev[::-1], 3)]
    largest = np.argsort(-own[:, f.RADIUS], kind="stable")[:3]
    magpie = own[:, : len(f.MAGPIE_PROPERTIES)]
    mean = fractions @ magpie
    log_volume = np.log(max(fractions @ volumes, 3))

    electronegativity = table.properties[numbers, f.ELECTRONEGATIVITY]
    floor = float(electronegativity.max()) - 0.5
    is_anion = (own[:, f.LOWEST_CHARGE] < 0) & (own[:, f.ELECTRONEGATIVITY] >= floor)
    anions, cations, radii = counts * is_anion, counts * ~is_anion, own[:, f.IONIC_RADIUS]
    n_cations = max(cations.sum(), 1e-3)
    negative, positive = -anions @ own[:, f.LOWEST_CHARGE], cations @ own[:, f.HIGHEST_CHARGE]
    large, small = cations @ (radii > 0.9), cations @ (radii < 0.5)

    def by_place(columns):
        return np.hstack([padded(columns[order[:n]], n * columns.shape[1]) for order, n in places])

    def hashed(values):
        return sum(int(value) * 97**power for power, value in enumerate(values[::-1])) % 251

    blocks = {
        f.LOG_ATOMS: np.log(atoms),
        f.LOG_FACTOR: np.log(factor),
        f.ATOMS_MODULO: atoms % np.array([2, 3, 4]),
        f.FACTOR_MODULO: factor % np.array([2, 3, 4]),
        f.N_ELEMENTS: len(numbers),
        f.LOG_REDUCED_ATOMS: np.log(atoms / factor),
        f.PLACE_COUNTS: by_place(np.c_[np.log1p(counts), fractions]),
        f.PLACE_CHEMISTRY: by_place(np.c_[own[:, :3], volumes]),
        f.STATISTICS: np.c_[magpie.min(0), magpie.max(0), mean, fractions @ abs(magpie - mean)],
        f.LOG_VOLUME: log_volume,
        f.LOG_CELL_VOLUME: log_volume + np.log(atoms),
        f.ANION_FRACTION: anions.sum() / atoms,
        f.LOG_ANIONS: np.log1p(anions.sum()),
        f.LOG_CATIONS: np.log1p(n_cations),
        f.CHARGE_BALANCE: (positive - negative) / atoms,
        f.CATION_CHARGE: min(negative / n_cations, 8),
        f.MEAN_CATION_RADIUS: cations @ radii / n_cations,
        f.WIDEST_CATION_RADIUS: (radii * ~is_anion).max(),
        f.LARGE_CATION_FRACTION: large / atoms,
        f.SMALL_CATION_FRACTION: small / atoms,
        f.LOG_LARGE_CATIONS: np.log1p(large),
        f.LOG_SMALL_CATIONS: np.log1p(small),
        f.LOG_MIDDLING_CATIONS: np.log1p(n_cations - large - small),
        f.LARGEST_ATOMS: padded(np.c_[np.log1p(counts), own[:, f.RADIUS]][largest], 6),
        f.COUNTS_HASH: hashed(counts[abundant]),
        f.REDUCED_COUNTS_HASH: hashed(counts[abundant] / factor),
        f.FAMILY: family,
        f.SYSTEM: 0,
        f.ATOMIC_FRACTIONS: np.bincount(numbers - 1, fractions, f.LAST_ELEMENT),
        f.MEASURED: 0,
    }
    # Each block starts where the one before it ends.
    assert list(blocks) == np.cumsum([0, *map(np.size, blocks.values())])[:-1].tolist()
    return np.hstack(list(map(np.ravel, blocks.values())))


@given(
    st.dictionaries(
        st.sampled_from([1, 7, 8, 9, 16, 17]) | st.integers(1, 94),
        st.integers(1, 12),
        min_size=1,
        max_size=8,
    ),
    st.sampled_from([1, 2, 3, 4, 6]),
)
def test_features_are_what_their_names_say(predictor, contents, z):
    table = predictor.model.elements
    numbers, counts = np.array(list(contents)), np.array(list(contents.values()), float) * z
    padded_row = f.Contents(padded(numbers, 9)[None], padded(counts, 9)[None])
    [features] = table.features(padded_row)
    assert features == pytest.approx(plain_features(table, numbers, counts), rel=1e-5, abs=1e-5)


def test_a_bin_is_the_number_of_edges_below_the_value():
    x = np.random.default_rng(0).random((450, f.N_FEATURES)).astype(np.float32)
    x[:, f.ATOMIC_FRACTIONS :] *= x[:, f.ATOMIC_FRACTIONS :] > 0.9
    x[:, f.CHARGE_BALANCE] -= 0.5
    edges = trees.Binned(x[:400]).edges
    rows = np.vstack([x[350:], edges[:, 1]])
    assert (f.to_bins(edges, rows) == (rows[..., None] > edges).sum(axis=2)).all()
