"""What a folder keeps, refuses and recovers from."""

import errno
import os

import pandas as pd
import pyarrow.parquet as pq
import pytest

import jaxlasso as jl
from jaxlasso.sweeps import progress
from jaxlasso.sweeps.pieces import running_order
from jaxlasso.sweeps.run import run_plan
from tests.sweep.toy import Toy


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("shape", [(1, 1), (3, 8), (2, 19)])
def test_every_piece_runs_once_and_a_second_run_computes_nothing(tmp_path, out, shape):
    toy = Toy(tmp_path, shape)
    assert sorted(running_order(toy)) == list(range(shape[0] * shape[1]))
    first, second = run_plan(toy, out), run_plan(toy, out)
    assert (first.computed, second.computed, second.failed) == (first.pieces, 0, 0)
    assert set(toy.noted("calls").values()) == {1}
    assert second.to_frame()["value"].tolist() == toy.values()


def test_a_failed_piece_is_recorded_and_tried_again(tmp_path, out):
    result = run_plan(Toy(tmp_path, raises=(0, 6)), out)
    assert (result.failed, result.rows) == (2, 2 + 10 * 2)
    assert result.failures[1] == {"case": 1, "repeat": 2, "error": "ZeroDivisionError: by request"}
    assert list(result.to_frame()) == ["case", "repeat", "value", "error"]
    again = run_plan(toy := Toy(tmp_path), out)
    assert (again.computed, again.failed) == (2, 0)
    assert again.to_frame()["value"].tolist() == toy.values()


@pytest.mark.parametrize("fails_at", [0, 5, 13], ids=["manifest", "piece", "table"])
def test_a_failed_write_stops_the_sweep_and_loses_one_piece_at_most(tmp_path, out, monkeypatch, fails_at):
    toy, written = Toy(tmp_path), iter(range(99))

    def fsync(descriptor):
        if next(written) == fails_at:
            os.ftruncate(descriptor, 10)
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(jl.InputError, match=r"Cannot write .*No space left"):
        run_plan(toy, out)
    assert not (out / "table.parquet").exists()
    assert run_plan(toy, out).to_frame()["value"].tolist() == toy.values()
    assert toy.noted("calls").total() == 12 + (fails_at == 5)


def test_damaged_pieces_are_computed_again_and_partial_files_removed(tmp_path, out):
    run_plan(toy := Toy(tmp_path), out)
    cut, flipped, gone = (out / "pieces" / "0" / f"{number}.parquet" for number in (1, 4, 7))
    cut.write_bytes(cut.read_bytes()[:100])
    chunk = pq.read_metadata(flipped).row_group(0).column(2)
    content = bytearray(flipped.read_bytes())
    content[chunk.data_page_offset - 3] ^= 1  # one bit of a value
    flipped.write_bytes(content)
    gone.rename(partial := gone.with_name(".0123.partial"))
    result = run_plan(toy, out)
    assert result.computed == 3 and not partial.exists()
    assert result.to_frame()["value"].tolist() == toy.values()


def test_a_second_run_on_the_folder_is_refused_while_the_first_lasts(tmp_path, out):
    class Intruding(Toy):
        def compute(self, *piece):
            with pytest.raises(jl.InputError, match="Another sweep is running"):
                run_plan(Toy(tmp_path, (1, 1)), tmp_path / "out" / ".." / "out")
            return super().compute(*piece)

    assert run_plan(Intruding(tmp_path, (1, 1)), out).failed == 0


def test_a_folder_that_is_not_ours_is_left_alone(tmp_path, out):
    out.mkdir()
    (out / "table.parquet").write_text("mine")
    with pytest.raises(jl.InputError, match="holds other files"):
        run_plan(Toy(tmp_path), out)
    with pytest.raises(jl.InputError, match="is a file"):
        run_plan(Toy(tmp_path), out / "table.parquet")
    assert contents(out) == {out / "table.parquet": b"mine"}


@pytest.mark.parametrize(("text", "message"), [('{"format": 3}', "has format 3"), ("[", "is damaged")])
def test_an_unknown_format_is_refused(tmp_path, out, text, message):
    run_plan(Toy(tmp_path), out)
    (out / "sweep.json").write_text(text)
    with pytest.raises(jl.InputError, match=message):
        run_plan(Toy(tmp_path), out)


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("spec.toml", "seeds = 2", 'seeds = 2\ndetail = "points"', 'detail was "folds" and is now "points"'),
        ("spec.toml", "0.01", "0.02", "models > ridge > grid was"),
        ("spec.toml", '"ridge"', '"ridge", name = "ridge", rule = "1se"', 'rule was "min" and is now "1se"'),
        ("spec.toml", 'target = "y"', 'target = "y", drop = "g"', "values in the data 'table' have changed"),
        ("table.csv", "1.1875,", "1.1876,", "values in the data 'table' have changed"),
    ],
)
def test_a_changed_spec_or_changed_data_is_refused(spec_file, out, file, old, new, message):
    jl.sweep(spec := spec_file(), out)
    before, changed = contents(out), spec.with_name(file)
    changed.write_text(changed.read_text().replace(old, new, 1))
    with pytest.raises(jl.InputError, match=message):
        jl.sweep(spec, out)
    assert contents(out) == before


def test_files_that_moved_or_were_saved_again_still_resume(spec_file, tmp_path, out):
    jl.sweep(spec := spec_file(), out)
    (elsewhere := tmp_path / "elsewhere").mkdir()
    table = spec.with_name("table.csv").read_text().replace(",", ";").replace(".", ",")
    (elsewhere / "table.csv").write_text(table, "utf-8-sig", newline="\r\n")
    (elsewhere / "mine.toml").write_text("# a comment\n" + spec.read_text(), "utf-8-sig", newline="\r\n")
    assert jl.sweep(elsewhere / "mine.toml", out.rename(elsewhere / "out")).computed == 0


def test_a_disk_with_no_flock_is_named_and_a_finished_folder_still_opens(tmp_path, out, monkeypatch):
    def flock(*arguments):
        raise OSError(errno.ENOSYS, "Function not implemented")

    run_plan(toy := Toy(tmp_path), out)
    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", flock)
    assert run_plan(toy, out).to_frame()["value"].tolist() == toy.values()
    with pytest.raises(jl.InputError, match=r"cannot lock files .*Choose a folder on a disk that has flock"):
        run_plan(toy, tmp_path / "new")


def test_a_damaged_table_is_gathered_again(tmp_path, out):
    table = run_plan(toy := Toy(tmp_path), out).table
    content = bytearray(whole := table.read_bytes())
    content[pq.read_metadata(table).row_group(0).column(2).data_page_offset - 3] ^= 1
    table.write_bytes(content)
    assert run_plan(toy, out).computed == 0 and table.read_bytes() == whole


def test_pieces_with_other_columns_share_one_table(tmp_path, out):
    class Varied(Toy):
        def compute(self, case, repeat, device):
            own = [{"a": [1], "b": [None]}, {"a": [0.5], "b": [2], "c": [True]}, {"b": [jl.SIS(3)]}][case]
            return pd.DataFrame({**own, "score": [case]})

    table = pq.read_table(run_plan(Varied(tmp_path, (3, 1)), out).table).drop(["case", "repeat", "error"])
    expected = {"a": [1, 0.5, None], "b": [None, "2", str(jl.SIS(3))], "c": [None, True, None]}
    assert list(table.to_pydict().items()) == [*expected.items(), ("score", [0, 1, 2])]


def test_a_log_gets_the_time_remaining(monkeypatch, capsys):
    clock = [0.0]
    monkeypatch.setattr("jaxlasso.engine.progress.time", type("Clock", (), {"monotonic": lambda: clock[0]}))
    with progress.reporting(10, 100) as advance:
        for seconds in (500, 30, 30):  # the first piece's start-up is not projected
            clock[0] += seconds
            advance()
    lines = capsys.readouterr().err.splitlines()
    assert lines[0] == "Resuming: 10 of 100 pieces are done."
    assert lines[-1] == "13 of 100 pieces, about 0:43:30 left"
