import pytest

from mlattice.model.versions import find_version


@pytest.mark.parametrize(
    ("newest", "others"),
    [
        ("2.3.0", ["2.3.0-rc2", "2.3.0-old", "copy-2031", "2031-04-01", "2.2.9"]),
        ("1.10.0", ["1.9.0", "1.11.0-rc1"]),
        ("v3.1", ["3.0.7"]),
        ("1.2.0-lab", ["1.1.0"]),
        ("1.0.0-rc10", ["1.0.0-rc9", "copy-2031"]),
        ("lab-10", ["lab-9", "lab"]),
        ("ours", [".ours.77.partial"]),
    ],
)
def test_the_newest_release_is_chosen_from_a_folder_of_models(tmp_path, newest, others):
    for name in (newest, *others):
        (tmp_path / name).mkdir()
        (tmp_path / name / "manifest.json").touch()
    assert find_version(tmp_path) == tmp_path / newest
