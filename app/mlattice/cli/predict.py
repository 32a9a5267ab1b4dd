"""`mlattice predict`."""

import argparse
import json
from collections.abc import Callable
from functools import partial
from typing import Any

from mlattice.cli.running import say
from mlattice.errors import MlatticeError, RefusalError
from mlattice.exports.codes import CODES

type _PredictMany = Callable[[list[dict[str, Any]]], list[Any]]
_ROWS = [
    *[(edge, edge, "Å", 3) for edge in "abc"],
    *[(name, sign, "°", 2) for name, sign in (("alpha", "α"), ("beta", "β"), ("gamma", "γ"))],
    ("volume", "volume", "Å³", 1),
]


def requests_of(arguments: argparse.Namespace, *own_fields: str) -> list[dict[str, Any]]:
    """A request for each formula, with the options that were given."""
    names = ("crystal_system", "space_group", "z", "target", "confidence", *own_fields)
    fields = {name: value for name in names if (value := getattr(arguments, name)) is not None}
    return [{"formula": formula, **fields} for formula in arguments.formulas]


def predict(arguments: argparse.Namespace) -> int:
    """Print each formula's result. The status is 1 if any was refused."""
    if arguments.export and len(arguments.formulas) > 1:
        raise MlatticeError("--export writes one input file: give one formula.")
    requests = requests_of(arguments, "top_k")
    predict_many: _PredictMany
    if arguments.url:
        from mlattice.cli import remote

        predict_many = partial(remote.predict_many, arguments.url)
    else:
        from mlattice.cli import local

        predict_many = local.load(arguments.models).predict_many

    if arguments.export:
        _export(arguments.export, requests[0], predict_many)
        return 0
    results: list[Any] = predict_many(requests)
    for index, result in enumerate(results):
        if arguments.json:
            print(json.dumps(result))
        if "error" in result:
            say(f"{result['formula']}: {result['error']}")
        elif not arguments.json:
            print("\n" * (index > 0) + _as_text(result, arguments.confidence))
    return int(any("error" in result for result in results))


def _export(code: str, request: dict[str, Any], predict_many: _PredictMany) -> None:
    from mlattice.exports.seeds import seed_for

    def answer(fields: dict[str, Any]) -> Any:
        [result] = predict_many([fields])
        if "error" in result:
            raise RefusalError(result["error"])
        return result

    seed = seed_for(CODES[code], request, answer)
    print(CODES[code].write(seed), end="")
    for warning in seed.warnings:
        say(f"Warning: {warning}")


def _as_text(result: dict[str, Any], confidence: float) -> str:
    group = f"{result['predicted_space_group_symbol']} ({result['predicted_space_group']})"
    size = f"z = {result['z']:g} ({result['cell_formula']})"
    notes = [f"target: {result['target']}"]
    notes += ["sites are shared or partly empty"] * (not result["ordered"])
    notes += ["the model was fitted on this composition"] * result["known"]
    lines = [
        f"{result['formula']}: {result['crystal_system']}, {group}, {size}",
        f"  {'; '.join(notes)}",
    ]
    if result["inferred"]:
        inferred = " and ".join(result["inferred"]).replace("_", " ")
        lines.append(f"  inferred: {inferred}, with probability {result['probability']:.2f}")
    for name, label, unit, digits in _ROWS:
        low, high = result["intervals"][name]
        interval = f"{confidence * 100:g}% interval {low:.{digits}f} to {high:.{digits}f}"
        value = f"  {label:<8}{result[name]:>9.{digits}f} {unit:<6}"
        lines.append(value + interval if low < high else value.rstrip())
    lines.append(f"  {'density':<8}{result['density']:>9.3f} g/cm³")
    if result["candidates"]:
        heads = "".join(f"{f'{label}/{unit}':>10}" for _, label, unit, _ in _ROWS)
        lines += ["", f"  {'probability':<13}{'space group':<18}{'z':>5}{heads}"]
    for found in result["candidates"]:
        group = f"{found['space_group_symbol']} ({found['space_group']})"
        cell = "".join(f"{found[name]:>10.{digits}f}" for name, _, _, digits in _ROWS)
        lines.append(f"  {found['probability']:<13.3f}{group:<18}{found['z']:>5.4g}{cell}")
    return "\n".join(lines + [f"  Warning: {warning}" for warning in result["warnings"]])
