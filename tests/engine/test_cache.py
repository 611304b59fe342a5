import subprocess
import sys

PROGRAM = """
import sys, jax, jaxlasso
compiled = []
jax.monitoring.register_event_duration_secs_listener(lambda event, *a, **k: compiled.append("backend_compile" in event))
jaxlasso.enable_cache(*sys.argv[1:])
print(round(jaxlasso.Ridge(1.0).fit([[1.0], [3.0]], [1.0, 5.0]).coef_[0], 9), any(compiled))
"""


def fit(*folder):
    done = subprocess.run([sys.executable, "-c", PROGRAM, *folder], capture_output=True, text=True, check=True)
    assert not done.stderr
    return done.stdout.split()


def test_a_second_process_compiles_nothing_and_a_bad_cache_costs_only_time(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert fit() == ["1.0", "True"]
    assert fit() == ["1.0", "False"]
    (file,) = (tmp_path / "jaxlasso").iterdir()
    content = file.read_bytes()
    file.write_bytes(content[:500] + bytes(8) + content[508:])
    assert fit() == ["1.0", "True"]
    assert fit(file / "not a folder") == ["1.0", "True"]


def test_a_program_from_jaxs_own_cache_is_not_stored_again(tmp_path, monkeypatch):
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", str(tmp_path / "jax"))
    monkeypatch.setenv("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    assert [fit(tmp_path / folder)[0] for folder in ("first", "second", "second")] == ["1.0"] * 3
