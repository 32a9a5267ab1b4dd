"""A search that starts from one of a request's candidate cells."""

from collections.abc import Mapping
from typing import Any

from mlattice.errors import RefusalError
from mlattice.exports.codes import Code, Seed
from mlattice.exports.seeds import Answer, seed_for


def candidate_seed(code: Code, request: Mapping[str, Any], answer: Answer, rank: int) -> Seed:
    """The seed with the group and cell of the candidate of this rank, from 1.

    Asking again with its group and z would not do: two candidates may share both.
    """
    reply = answer({**request, "top_k": max(request.get("top_k", 0), rank)})
    if rank > (found := len(reply["candidates"])):
        raise RefusalError(f"There is no candidate {rank}: the request has {found}.", field="")
    candidate = reply["candidates"][rank - 1]
    # A candidate has no intervals. Its volume is taken to be as uncertain as the reply's.
    scale = candidate["volume"] / reply["volume"]
    chosen: Any = {
        **reply,
        **candidate,
        "n_atoms": reply["n_atoms"] * candidate["z"] / reply["z"],
        "intervals": {"volume": [scale * bound for bound in reply["intervals"]["volume"]]},
    }
    return seed_for(code, {**request, "space_group": candidate["space_group"]}, lambda _: chosen)
