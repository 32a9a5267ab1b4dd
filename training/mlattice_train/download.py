"""`mlattice-train download`: the Materials Project's structures to a training table."""

import json
import shutil
from pathlib import Path
from typing import Any

from joblib import Parallel, delayed
from pymatgen.core import Structure
from tqdm import tqdm

from mlattice.errors import MlatticeError
from mlattice.tables.writing import draft_of
from mlattice_train.materials_project import MaterialsProject
from mlattice_train.report import Report
from mlattice_train.structures.crystal import Crystal, row_of
from mlattice_train.tables.output import check_output, write_table


def download(api: MaterialsProject, output: Path, report: Report, *, force: bool = False) -> None:
    """Write the table. Finished pages wait in a folder beside it, so that a second run resumes."""
    check_output(output, force=force)
    release = api.release()
    version = release.version
    if version == "unknown":
        report("The API did not tell its release, so a change during the download would go unseen")
    folder = output.with_name(f".{output.name}.pages")
    pages = [json.loads(path.read_bytes()) for path in sorted(folder.glob("[0-9]*.json"))]
    if any(page.get("release") != list(release) for page in pages):
        report(f"The database has changed (release {version}), so the download starts again")
        shutil.rmtree(folder)
        pages = []
    folder.mkdir(exist_ok=True)
    done = sum(page["entries"] for page in pages)
    if done:
        report(f"Resuming after {done:,} entries")

    with tqdm(desc="entries", initial=done, disable=None) as bar, Parallel(-1) as parallel:
        while not pages or done < pages[-1]["total"]:
            entries, bar.total = api.page(release, done)
            if not entries:
                raise MlatticeError(f"The API ended after {done:,} of its {bar.total:,} entries.")
            results = parallel(map(delayed(_row), filter(release.is_open, entries)))
            page = {
                "release": release,
                "entries": len(entries),
                "total": bar.total,
                "rows": results,
            }
            with draft_of(folder / f"{done:09}.json") as draft:
                draft.write_text(json.dumps(page), encoding="utf-8")
            pages.append(page)
            done += len(entries)
            bar.update(len(entries))
    if api.release() != release:  # pages of two releases would overlap or leave gaps
        raise MlatticeError("The database changed during the download: run the command again.")

    rows = {}
    for result in (result for page in pages for result in page["rows"]):
        if isinstance(result, str):
            report(result)
        else:
            rows[result["material_id"]] = result
    if n_closed := done - sum(len(page["rows"]) for page in pages):
        report(f"Left out {n_closed:,} entries that are not under CC BY")
    write_table(rows.values(), output)
    shutil.rmtree(folder)
    report(
        f"Wrote {len(rows):,} cells of Materials Project release {version} (CC BY 4.0) to {output}."
    )


def _row(entry: dict[str, Any]) -> dict[str, Any] | str:
    """The entry's row, or the reason that it has none."""
    try:
        crystal = Crystal.from_pymatgen(Structure.from_dict(entry["structure"]))
        e_hull, theoretical = entry.get("energy_above_hull"), entry.get("theoretical")
        return row_of(crystal, with_paper_cell=True) | {
            "material_id": str(entry["material_id"]),
            "target": "dft",
            "e_hull": None if e_hull is None else round(e_hull, 4),
            "observed": None if theoretical is None else int(not theoretical),
        }
    except Exception as error:  # noqa: BLE001 - pymatgen raises all kinds for a bad structure
        return f"{entry.get('material_id')}: no usable structure ({error!r:.200})"
