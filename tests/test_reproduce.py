import re

from tests.support import HEADER, command, made_up_cells, write_csv


def test_the_whole_command_runs_on_a_sample_and_resumes(small_table, tmp_path):
    salts = [row[:8] for row in made_up_cells() if row[1] == 225][::6]
    measured = write_csv(tmp_path / "measured.csv", salts, HEADER[:8])
    arguments = (
        "mlattice_train",
        "reproduce",
        small_table,
        measured,
        "-o",
        tmp_path,
        "--repeats",
        1,
        "--sample",
        200,
    )
    result = command(*arguments)
    assert result.returncode == 0, result.stderr
    page = (tmp_path / "paper.md").read_text(encoding="utf-8")
    assert float(re.search(r"\| cubic \| a \| 0\.973 \| ([\d.]+)", page)[1]) > 0.7
    for part in ("Neural network", "SVR", "| cubic | tetragonal | 0.966 |", "Median edge error"):
        assert part in page
    assert ": mlattice" not in page
    ours = (tmp_path / "head-to-head.md").read_text(encoding="utf-8")
    assert float(re.search(r"\| Hits, % \| [\d.]+ \| \**([\d.]+)", ours)[1]) > 60
    assert float(re.search(r"\| system \| all \| \d+ \| ([\d.]+)", ours)[1]) < 5
    figures = re.findall(r"\((figures/.*?)\)", page + ours)
    assert len(figures) == 5
    assert all((tmp_path / figure).read_bytes().startswith(b"\x89PNG") for figure in figures)

    def fits():
        return {path: path.stat().st_mtime_ns for path in tmp_path.rglob("output.pkl")}

    before = fits()
    assert command(*arguments).returncode == 0
    assert fits() == before != {}
    assert (tmp_path / "paper.md").read_text(encoding="utf-8") == page
