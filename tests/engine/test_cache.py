import os
import pickle
import shutil
import subprocess
import sys
import zlib
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import jaxlasso as jl
from jaxlasso.engine import cache, programs
from jaxlasso.engine.settings import Settings

PROGRAM = """
import os, sys, jax, jaxlasso
compiled = []
jax.monitoring.register_event_duration_secs_listener(lambda event, *a, **k: compiled.append("backend_compile" in event))
if sys.argv[1:]:
    jaxlasso.enable_cache(sys.argv[1])
model = jaxlasso.Ridge(1.0)
exec(os.environ.get("MEANWHILE", ""))
print(round(model.fit([[1.0], [3.0]], [1.0, 5.0]).coef_[0], 9), any(compiled))
"""


@pytest.fixture
def fit(tmp_path):
    """A fit in a new process, on a copy of the package that a test may edit."""
    shutil.copytree(Path(jl.__file__).parent, tmp_path / "source" / "jaxlasso")

    def fit(*folder):
        command = [sys.executable, "-c", PROGRAM, *folder]
        done = subprocess.run(command, cwd=tmp_path / "source", capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout.split()

    return fit


def test_a_second_process_compiles_nothing_and_a_bad_cache_costs_only_time(fit, tmp_path, monkeypatch):
    monkeypatch.setenv("JAXLASSO_CACHE", str(tmp_path / "jaxlasso"))
    assert fit() == ["1.0", "True"]
    assert fit() == ["1.0", "False"]
    (file,) = (tmp_path / "jaxlasso").iterdir()
    content = file.read_bytes()
    file.write_bytes(content[:500] + bytes(8) + content[508:])
    assert fit() == ["1.0", "True"]
    assert fit(file / "not a folder") == ["1.0", "True"]


@pytest.mark.parametrize("module", ["jaxlib.cpu", "jax.experimental.serialize_executable"])
def test_a_hook_that_jax_has_dropped_costs_only_time(fit, tmp_path, monkeypatch, module):
    assert fit(tmp_path / "cache") == ["1.0", "True"]
    monkeypatch.setenv("MEANWHILE", f"sys.modules[{module!r}] = None")
    assert fit(tmp_path / "cache") == ["1.0", "True"]


@pytest.mark.skipif(sys.platform != "linux", reason="the folder is Linux's")
def test_the_users_folder_is_the_default_and_is_made_only_by_a_compile(fit, tmp_path, monkeypatch):
    pytest.importorskip("platformdirs")
    monkeypatch.delenv("JAXLASSO_CACHE")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "user"))
    monkeypatch.setenv("MEANWHILE", "assert not os.path.exists(os.environ['XDG_CACHE_HOME'])")
    assert fit() == ["1.0", "True"]
    assert len(list((tmp_path / "user" / "jaxlasso").iterdir())) == 1


@pytest.mark.parametrize("value", ["off", "OFF", "0", ""])
def test_the_variable_turns_the_cache_off_unless_the_program_names_a_folder(tmp_path, monkeypatch, value):
    monkeypatch.setattr(cache, "_folder", None)
    monkeypatch.setenv("JAXLASSO_CACHE", value)
    assert cache.current_folder() is None
    jl.enable_cache(tmp_path)
    assert cache.current_folder() == tmp_path
    jl.enable_cache()
    assert cache.current_folder() is None


@pytest.mark.skipif(sys.platform != "linux", reason="the home is Linux's")
def test_a_user_without_a_home_has_no_cache(monkeypatch):
    for name in ("JAXLASSO_CACHE", "XDG_CACHE_HOME", "HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("pwd.getpwuid", {}.__getitem__)
    assert cache.current_folder() is None


def test_a_full_folder_drops_the_program_that_was_used_longest_ago(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "_MOST_BYTES", 35)
    for second, name in enumerate("abc"):
        cache._store(tmp_path / f"{name}.program", bytes(10))
        os.utime(tmp_path / f"{name}.program", (second, second))
    cache._read_private(tmp_path / "a.program")
    cache._store(tmp_path / "d.program", bytes(10))
    assert sorted(file.stem for file in tmp_path.iterdir()) == ["a", "c", "d"]


def test_a_program_from_jaxs_own_cache_is_not_stored_again(fit, tmp_path, monkeypatch):
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", str(tmp_path / "jax"))
    monkeypatch.setenv("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    assert [fit(tmp_path / folder)[0] for folder in ("first", "second", "second")] == ["1.0"] * 3


def test_old_code_is_not_stored_under_the_key_of_new_source(fit, tmp_path, monkeypatch):
    """The edit doubles every number that a kernel returns."""
    edit = """
plain = _in_turn
def _in_turn(*arguments):
    return jax.tree.map(lambda leaf: 2 * leaf if leaf.dtype.kind == "f" else leaf, plain(*arguments))
"""
    monkeypatch.setenv("MEANWHILE", f"with open('jaxlasso/engine/programs.py', 'a') as file: file.write({edit!r})")
    assert fit(tmp_path / "cache") == ["1.0", "True"]
    monkeypatch.delenv("MEANWHILE")
    edited, compiled = fit(tmp_path / "cache")
    assert edited != "1.0" and compiled == "True"
    assert fit(tmp_path / "cache") == [edited, "False"]


def test_an_option_of_a_users_own_class_is_not_stored_under_its_name():
    class Edited(Settings):
        pass

    assert programs._is_ours((("limits", Settings(memory=np.int64(1))), ("steps", (1, 2.0, None))))
    assert not programs._is_ours((("limits", Edited()),))
    assert not programs._is_ours((("limits", Settings(memory=Edited())),))


def device(platform="cuda", version="cuda 13000", kind="H100"):
    return SimpleNamespace(platform=platform, client=SimpleNamespace(platform_version=version), device_kind=kind, id=0)


@pytest.fixture
def fixed_source(monkeypatch):
    monkeypatch.setattr(cache, "imported_sources", lambda: (__file__,))


def test_the_key_is_of_the_backend_the_processor_and_the_optax_that_was_imported(fixed_source, monkeypatch):
    devices = device(), device(platform="rocm"), device(version="cuda 12090"), device(kind="A100")
    files = [cache._file(Path(), "a program", each) for each in devices]
    assert cache._file(Path(), "a program", device()) == files[0]
    monkeypatch.setitem(sys.modules, "optax", SimpleNamespace(__version__="0.0.1"))
    files.append(cache._file(Path(), "a program", device()))
    monkeypatch.setattr(cache, "_processor", lambda: "another")
    files.append(cache._file(Path(), "a program", device()))
    assert len(set(files)) == 6


class Planted:
    """Unpickling it makes a folder."""

    def __init__(self, mark):
        self.mark = mark

    def __reduce__(self):
        return os.mkdir, (str(self.mark),)


@pytest.mark.skipif(sys.platform == "win32", reason="the rights are POSIX's")
@pytest.mark.parametrize(
    ("folder_mode", "file_mode", "own", "read"),
    [
        (0o755, 0o644, True, True),
        (0o777, 0o600, True, False),
        (0o1777, 0o600, True, False),
        (0o770, 0o600, True, False),
        (0o700, 0o600, False, False),
        (0o755, 0o666, True, False),
    ],
)
def test_a_cache_that_others_can_write_is_not_used(
    fixed_source, tmp_path, monkeypatch, recwarn, folder_mode, file_mode, own, read
):
    (folder := tmp_path / "cache").mkdir()
    file = cache._file(folder, "a program", device())
    file.write_bytes(zlib.compress(pickle.dumps(Planted(tmp_path / "mark"))))
    file.chmod(file_mode)
    folder.chmod(folder_mode)
    monkeypatch.setattr(cache, "_folder", folder)
    monkeypatch.setattr(os, "geteuid", lambda: folder.stat().st_uid + (not own))
    assert cache.load_or_compile("a program", device(), lambda: "compiled now") == "compiled now"
    assert (tmp_path / "mark").exists() == read
    warned = any("another user can write" in str(warning.message) for warning in recwarn)
    assert warned == (folder_mode != 0o755)
