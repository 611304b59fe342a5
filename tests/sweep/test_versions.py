"""Folders that other versions wrote. `format-1` is 0.1.0's and holds one of two pieces. `finished-0.2.0` is whole,
as is `tuning-study-0.2.0`, of `tuning_sweep(out, [20, 30], 52, seed=1)`.

Never write those again: if one no longer opens, the format has changed and needs a new version.
"""

import json
import os
import shutil
from pathlib import Path

import pandas as pd
import pytest

import jaxlasso as jl
from jaxlasso.sweeps.run import run_plan
from tests.cli.conftest import run  # noqa: F401 (a fixture)
from tests.sweep.toy import Toy

pytestmark = pytest.mark.filterwarnings("ignore:The (pieces in|results for):jaxlasso.JaxlassoWarning")
STOP = r'holds 1 of 2 pieces from jaxlasso 0\.1\.0.*other_version="recompute".*other_version="mix"'


@pytest.fixture
def unfinished(tmp_path):
    return shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "out")


@pytest.fixture
def finished(tmp_path):
    """Its tables are plain numbers; a target of codes, which is now refused; and patients, who are now groups."""
    return shutil.copytree(Path(__file__).with_name("finished-0.2.0"), tmp_path / "study")


def files(folder):
    found = (path for path in folder.rglob("*") if path.is_file() and path.name != ".lock")
    return {path.relative_to(folder): path.read_bytes() for path in found}


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new, 1))


def test_a_finished_folder_opens_unchanged_whatever_the_reader_now_makes_of_its_data(finished, tmp_path):
    before, written = files(finished), (finished / "out" / "table.parquet").stat().st_mtime_ns
    with pytest.warns(jl.JaxlassoWarning) as caught:
        result = jl.sweep(finished / "spec.toml", finished / "out")
    assert (result.computed, result.failed, result.rows, result.versions) == (0, 0, 9, ["0.2.0"])
    assert files(finished) == before and result.table.stat().st_mtime_ns == written
    version, codes, patients = (str(warning.message) for warning in caught)
    assert "from jaxlasso 0.2.0" in version and "'codes'" in codes and "refuses" in codes and "'patients'" in patients
    with pytest.raises(jl.InputError, match="family"):
        jl.sweep(finished / "spec.toml", tmp_path / "new")


def test_the_command_opens_a_finished_folder(finished, run):  # noqa: F811
    before = files(finished)
    found = run("sweep study/spec.toml --out study/out --json").json
    assert (found["computed"], found["rows"], found["versions"]) == (0, 9, ["0.2.0"])
    assert files(finished) == before


def test_a_lost_table_is_gathered_from_the_old_pieces(finished):
    expected = pd.read_parquet(table := finished / "out" / "table.parquet")
    table.unlink()
    pd.testing.assert_frame_equal(jl.sweep(finished / "spec.toml", finished / "out").to_frame(), expected)


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("plain.csv", "0.13,", "0.14,", "values in the data 'plain' have changed"),
        ("spec.toml", "inner = 2", "inner = 3", "holds 0 of 3 pieces"),
        ("spec.toml", '"codes.csv", ', "", "data names was"),
        ("spec.toml", "target =", "tagret =", "unknown key 'tagret'"),
    ],
)
def test_a_finished_folder_does_not_answer_for_another_sweep(finished, file, old, new, message):
    edit(finished / file, old, new)
    with pytest.raises(jl.InputError, match=message):
        jl.sweep(finished / "spec.toml", finished / "out")


def test_an_unfinished_folder_stops_keeps_its_pieces_and_names_the_options(spec_file, unfinished):
    before = files(unfinished)
    with pytest.raises(jl.InputError, match=STOP):
        jl.sweep(spec_file(), unfinished)
    with pytest.raises(jl.InputError, match="stop, recompute or mix, not 'yes'"):
        jl.sweep(spec_file(), unfinished, other_version="yes")
    assert files(unfinished) == before


def test_mixing_keeps_the_old_pieces_and_names_each_rows_version(spec_file, unfinished, tmp_path):
    old = (piece := unfinished / "pieces" / "0" / "0.parquet").read_bytes()
    with pytest.warns(jl.JaxlassoWarning, match=f"from jaxlasso 0.1.0 and {jl.__version__}"):
        mixed = jl.sweep(spec_file(), unfinished, other_version="mix")
    table, fresh = mixed.to_frame(), jl.sweep(spec_file(), tmp_path / "fresh").to_frame()
    assert mixed.computed == 1 and piece.read_bytes() == old
    assert table["version"].tolist() == ["0.1.0"] * 3 + [jl.__version__] * 3
    pd.testing.assert_frame_equal(table[:3][list(pd.read_parquet(piece))], pd.read_parquet(piece))
    pd.testing.assert_frame_equal(table[3:][list(fresh)], fresh[3:], check_dtype=False)
    assert jl.sweep(spec_file(), unfinished).versions == ["0.1.0", jl.__version__]
    assert jl.sweep(spec_file(), unfinished, other_version="recompute").computed == 2


def test_recomputing_sets_the_old_pieces_aside_and_happens_once(spec_file, unfinished, tmp_path):
    before = files(unfinished)
    result = jl.sweep(spec_file(), unfinished, other_version="recompute")
    assert (result.computed, result.versions) == (2, [jl.__version__])
    assert files(unfinished / "jaxlasso-0.1.0") == before
    pd.testing.assert_frame_equal(result.to_frame(), jl.sweep(spec_file(), tmp_path / "fresh").to_frame())
    (unfinished / "pieces" / "0" / "1.parquet").unlink()
    assert jl.sweep(spec_file(), unfinished, other_version="recompute").computed == 1


@pytest.mark.parametrize(("choice", "computed"), [("recompute", 2), ("mix", 1)])
def test_the_command_names_the_options_and_takes_them(spec_file, unfinished, run, choice, computed):  # noqa: F811
    stopped = run("sweep --out out", spec_file())
    assert stopped.status == 1 and f"--other-version {choice}" in stopped.err
    assert run(f"sweep --out out --json --other-version {choice}", spec_file()).json["computed"] == computed


def test_pieces_of_data_that_is_now_read_in_another_way_are_not_mixed(finished):
    (finished / "out" / "pieces" / "0" / "0.parquet").unlink()
    with pytest.raises(jl.InputError, match="holds 2 of 3 pieces"):
        jl.sweep(finished / "spec.toml", finished / "out")
    edit(finished / "spec.toml", 'target = "y"', 'target = "y", family = "gaussian"')
    with pytest.raises(jl.InputError, match=r"data 'patients' have changed.*--other-version recompute"):
        jl.sweep(finished / "spec.toml", finished / "out", other_version="mix")
    assert jl.sweep(finished / "spec.toml", finished / "out", other_version="recompute").computed == 3


def test_a_later_versions_folder_stops_too_and_one_with_no_pieces_is_taken_over(tmp_path, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(jl, "__version__", "9.0.0")
        run_plan(Toy(tmp_path, raises=(3,)), out := tmp_path / "out")
    with pytest.raises(jl.InputError, match=r"holds 11 of 12 pieces from jaxlasso 9\.0\.0"):
        run_plan(Toy(tmp_path), out)
    shutil.rmtree(out / "pieces")
    with pytest.raises(jl.InputError, match="holds 0 of 12"):  # the table is all that is left of them
        run_plan(Toy(tmp_path), out)
    (out / "table.parquet").unlink()
    assert run_plan(Toy(tmp_path), out).versions == [jl.__version__]


def test_a_format_1_folder_migrates_as_it_grows_and_no_piece_is_touched(spec_file, unfinished, tmp_path):
    piece = unfinished / "pieces" / "0" / "0.parquet"
    before, spec = (piece.read_bytes(), piece.stat().st_ino), spec_file(seeds=3)
    edit(spec, "models = [", 'models = [{model = "ridge", name = "first", grid = {alpha = 5}}, ')
    grown = jl.sweep(spec, unfinished, other_version="mix")
    assert grown.computed == 5 and (piece.read_bytes(), piece.stat().st_ino) == before
    assert json.loads((unfinished / "sweep.json").read_text())["format"] == 2
    table, fresh = grown.to_frame(), jl.sweep(spec, tmp_path / "fresh").to_frame()
    assert table.query("version == '0.1.0'")[["model", "seed"]].to_numpy().tolist() == [["ridge", 0]] * 3
    pd.testing.assert_frame_equal(table[["model", "seed", "mse"]], fresh[["model", "seed", "mse"]])
    assert grown.summary()["train_rows"].tolist() == [32, 32]


@pytest.mark.filterwarnings("ignore:.*also holds results")
@pytest.mark.parametrize("fails_at", range(6))
def test_a_migration_that_is_cut_short_at_any_write_loses_nothing(finished, monkeypatch, fails_at):
    """It writes the manifest, four pieces and the table."""
    expected, written = pd.read_parquet(finished / "out" / "table.parquet").query("data == 'plain'"), iter(range(99))
    pieces, spec = files(finished / "out" / "pieces"), finished / "spec.toml"
    edit(spec, ', "codes.csv", "patients.csv"', "")
    spec.write_text("seeds = 5\n" + spec.read_text())

    def fsync(descriptor):
        if next(written) == fails_at:
            raise KeyboardInterrupt

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(KeyboardInterrupt):
        jl.sweep(spec, finished / "out", other_version="mix")
    resumed = jl.sweep(spec, finished / "out", other_version="mix")
    assert resumed.computed == 4 - max(fails_at - 1, 0) and pieces.items() < files(finished / "out" / "pieces").items()
    table = resumed.to_frame()
    pd.testing.assert_frame_equal(table[:3][list(expected)], expected)
    assert table["version"].tolist() == ["0.2.0"] * 3 + [jl.__version__] * 12


@pytest.fixture
def old_study(tmp_path):
    return shutil.copytree(Path(__file__).with_name("tuning-study-0.2.0"), tmp_path / "out" / "sweep")


def test_an_old_tuning_study_opens_whole_and_unchanged(old_study):
    before, table = files(old_study), pd.read_parquet(old_study / "table.parquet")
    study = jl.tuning_sweep(old_study, [20, 30], 52, seed=1)
    assert files(old_study) == before and study.device == "cpu"
    for (p, selector), own in table.groupby(["p", "selector"]):
        for name in ("emse", "true_selections", "false_selections"):
            assert getattr(study, name)[p][selector].tolist() == own[name].tolist()


def test_an_old_tuning_study_stops_resumes_and_grows(old_study, run):  # noqa: F811
    (old_study / "pieces" / "0" / "1.parquet").unlink()  # the last two replicates at p = 20
    pieces, line = files(old_study / "pieces"), "study tuning --p 20,30 --seed 1 --out out --replicates"
    assert "--other-version mix" in run(f"{line} 52").err
    found = run(f"{line} 53 --other-version mix --json").json
    assert pieces.items() < files(old_study / "pieces").items()
    versions = pd.read_parquet(old_study / "table.parquet").groupby(["p", "replicate"])["version"].first()
    assert list(versions[versions != "0.2.0"].index) == [(20, 50), (20, 51), (20, 52), (30, 52)]
    assert found["emse"]["20"]["BIC"] == pytest.approx(jl.tuning_study(20, 53, seed=1).emse[20]["BIC"])
