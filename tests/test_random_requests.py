"""What every reply must satisfy, on seeded random formulas, systems, groups and z."""

import json
import random
from itertools import chain, islice

import pytest

from benchmarks import formulas
from mlattice.chemistry.formula import parse
from mlattice.crystal import wyckoff
from mlattice.crystal.cell import is_hit
from mlattice.crystal.systems import PARAMETERS, SYSTEM_NAMES
from mlattice.prediction.predictor import CHUNK
from tests.support import ANIONS, METALS, check_reply, edges_of

ELEMENTS = [*METALS, *ANIONS * 3, "H", "Li", "Be", "B", "C", "Al", "Si", "P", "Pt", "Bi", "U"]
KINDS = {  # the numbers of elements, counts and z to draw from
    "whole": ([1, 2, 2, 3, 3, 4, 5], [1, 1, 1, 2, 2, 3, 4, 5, 7, 12], [1, 2, 3, 4, 7, 8, 48]),
    "fractional": ([2, 3, 4, 7], [0.001, 0.25, 0.5, 0.95, 1, 1, 1.5, 2, 3], [1, 2, 4, 6, 8]),
    "huge": ([1, 2, 3], [1, 96, 333, 1111, 4999], [1, 2, 16, 1000]),
    "tiny": ([1, 2, 3], [0.0001, 0.002, 0.03, 0.4, 1], [1, 1, 4, 5000]),
    "twenty elements": ([20], [0.05, 1, 1, 1, 2], [1, 2, 4]),
}


def random_requests(kind, n):
    """Pairs of one request, with its elements in two orders."""
    rng, (sizes, counts, zs) = random.Random(kind), KINDS[kind]
    for _ in range(n):
        symbols = list(dict.fromkeys(rng.sample(ELEMENTS, 40)))[: rng.choice(sizes)]
        parts = [f"({symbol}){rng.choice(counts)}" for symbol in symbols]
        fields = rng.choice(
            [{}, {"crystal_system": rng.choice(SYSTEM_NAMES)}, {"space_group": rng.randint(1, 230)}]
        ) | {
            "z": rng.choice([None, "auto", rng.choice(zs)]),
            "target": rng.choice(["measured", "dft"]),
            "top_k": rng.choice([0, 1, 5, 20]),
            "confidence": rng.choice([0.5, 0.83, 0.9, 0.99]),
        }
        yield [fields | {"formula": "".join(order)} for order in (parts, reversed(parts))]


@pytest.fixture(scope="module", params=KINDS)
def pairs(request):
    return list(random_requests(request.param, 400 if request.param == "whole" else 150))


@pytest.fixture(scope="module")
def answered(pairs, predictor):
    requests = [request for request, _ in pairs]
    replies = zip(requests, predictor.predict_many(requests), strict=True)
    answered = [(request, reply) for request, reply in replies if "error" not in reply]
    assert len(answered) > len(requests) / 2
    return answered


def test_every_answer_is_a_valid_cell_that_obeys_the_request(answered):
    for request, reply in answered:
        print(request)  # the last one names a failure
        json.dumps(reply, allow_nan=False)
        check_reply(reply)
        assert reply["target"] == request["target"]
        assert bool(request["top_k"]) <= len(reply["candidates"]) <= request["top_k"]
        for cell in [reply, *reply["candidates"]]:
            for name in ("crystal_system", "space_group", "z"):
                assert request.get(name) in (None, "auto", cell[name])
            if cell["ordered"]:
                group = cell.get("predicted_space_group", cell["space_group"])
                counts = [count * cell["z"] for count in parse(request["formula"]).counts]
                assert counts == pytest.approx([round(count) for count in counts], abs=0.01)
                assert wyckoff.fits(group, counts, 1)


def absurdities(reply):
    """Diamond has 5.7 Å³ an atom and caesium 115. The longest polytypes pass 100 Å."""
    for cell in [reply, *reply["candidates"]]:
        edges, per_atom = edges_of(cell), cell["volume"] / cell["z"] * reply["z"] / reply["n_atoms"]
        if min(edges) < min(2, 0.75 * cell["volume"] ** (1 / 3)) or max(edges) > 400:
            yield edges
        if not 4 < per_atom < 200:
            yield f"{per_atom:.1f} Å³ an atom"
    if not 0.03 < reply["density"] < 30:
        yield f"{reply['density']:.2f} g/cm³"
    for name, (low, high) in reply["intervals"].items():
        if high > (180 if name in ("alpha", "beta", "gamma") else 10 * low):
            yield name, low, high


def test_no_edge_bound_or_density_is_absurd(answered):
    faults = [(request, fault) for request, reply in answered for fault in absurdities(reply)]
    assert not faults


def test_a_reply_is_the_same_alone_in_a_batch_and_in_any_order_of_elements(pairs, predictor):
    batched = predictor.predict_many(other for _, other in pairs)
    for (request, _), other in zip(pairs[:100], batched, strict=False):
        [alone] = predictor.predict_many([request])
        assert alone | {"formula": ""} == other | {"formula": ""}, request


def test_a_long_batch_gives_the_answers_of_short_ones(predictor):
    requests = [request for request, _ in random_requests("whole", CHUNK + 70)]
    short = (predictor.predict_many(requests[i : i + 3]) for i in range(0, len(requests), 3))
    assert predictor.predict_many(requests) == list(chain.from_iterable(short))


def test_the_second_candidate_in_a_group_is_seldom_a_hit_of_the_first(predictor):
    requests = (request | {"top_k": 5} for request in islice(formulas.requests("given"), 500))
    lists = (reply["candidates"] for reply in predictor.predict_many(requests))
    repeats = [
        is_hit([second[name] for name in PARAMETERS], [first[name] for name in PARAMETERS])
        for first, second, *_ in (own for own in lists if len(own) > 1)
        if first["space_group"] == second["space_group"]
    ]
    assert len(repeats) > 50
    assert sum(repeats) < 0.01 * len(repeats)


def test_structures_of_any_request_hold_its_atoms_in_its_symmetry(answered, predictor):
    for request, _ in answered[:100]:
        fields = {name: value for name, value in request.items() if name != "top_k"}
        print(fields)
        reply = predictor.answer_structures(fields | {"count": 3})
        json.dumps(reply, allow_nan=False)
        assert reply["structures"] or "candidate cells" in reply["warnings"][-1]
        for one in reply["structures"]:
            for name in ("crystal_system", "space_group", "z"):
                assert request.get(name) in (None, "auto", one[name])
            shares = (
                [int(s["wyckoff"][:-1]) * x for x in s["species"].values()] for s in one["sites"]
            )
            n_atoms = parse(request["formula"]).n_atoms * one["z"]
            assert sum(chain.from_iterable(shares)) == pytest.approx(n_atoms, rel=0.03)
