"""Exit, fork and signals, each in many processes. PLAIT_TEST_REPEAT multiplies the runs."""

import re
import signal
import subprocess
import sys

import pytest
from process_cases import run_case


@pytest.mark.parametrize(
    ("case", "runs"),
    [
        ("exit_with_work_queued", 20),
        ("exit_with_exports_and_globals", 20),
        ("exit_with_completions_on_other_threads", 2),
        ("exit_while_a_thread_needs_the_main_one", 1),
        ("exit_of_a_multiprocessing_child", 2),
        ("fork_while_bodies_log_and_use_a_pool", 3),
        ("last_owner_while_python_is_busy", 10),
        ("fork_with_work_queued", 10),
        ("fork_while_threads_push", 5),
        ("fork_from_a_body", 5),
        ("multiprocessing_pools", 1),
        ("ctrl_c_ends_every_wait", 1),
        ("ctrl_c_while_fork_drains", 3),
        ("options_come_before_any_use", 1),
        ("bodies_that_hold_a_megabyte_each", 1),
    ],
)
def test_the_process_ends_cleanly(case, runs):
    assert run_case(case, runs) == ""


@pytest.mark.parametrize(
    "settings", [{"PLAIT_THREADS": "1"}, {"PLAIT_SCHEDULE": "serial"}], ids=str
)
def test_queued_work_finishes_at_exit_on_one_thread(settings):
    assert run_case("exit_with_work_queued", 5, **settings) == ""


def test_the_package_needs_none_of_pythons_optional_modules(tmp_path):
    script = """import sys
sys.modules.update(dict.fromkeys(["_lzma", "_bz2", "zlib", "_zstd", "_ssl", "_sqlite3"]))
import plait, plait.mx
plait.save("x.npz", {"x": plait.arange(3)})
assert plait.load("x.npz")["x"].tolist() == [0, 1, 2]"""
    subprocess.run([sys.executable, "-W", "error", "-c", script], check=True, cwd=tmp_path)


def test_daemon_threads_neither_abort_nor_hold_up_the_exit():
    for line in run_case("exit_while_daemon_threads_use_it", 10).splitlines():
        assert "the Python interpreter is exiting" in line  # A body that was pushed too late.


def test_a_throttled_push_frees_imports_as_it_goes():
    assert run_case("last_owner_while_throttled", 3, PLAIT_MEMORY_LIMIT=str(2**24)) == ""


def test_exit_names_a_completion_that_never_fired():
    assert re.search('"never" .* failed', run_case("exit_with_an_open_completion", 10))


def test_exit_prints_a_failure_that_nobody_waited_for():
    printed = run_case("exit_with_an_unreported_failure", 5)
    assert re.search(r'"divide" \(pushed at \S*process_cases.py:\d+\) failed: ZeroDiv', printed)


def test_a_forked_child_of_multiprocessing_prints_its_own_failures():
    printed = run_case("unreported_failures_in_a_multiprocessing_child", 2)
    assert set(re.findall(r'operation "(\w+)"', printed)) == {"child", "late"}
    assert "ends with 1 operations pending" in printed


def test_ctrl_c_is_not_swallowed_by_a_body():
    run_case("ctrl_c_in_a_body_reaches_the_push_that_ran_it", 1, PLAIT_SCHEDULE="serial")


def test_an_interrupted_program_says_what_it_is_finishing_and_stops_at_a_second_ctrl_c():
    program = """
import plait, signal, threading
signal.signal(signal.SIGINT, signal.default_int_handler)
var = plait.Var()
for _ in range(50):
    plait.push(threading.Event().wait, writes=[var], lane="blocking")
raise KeyboardInterrupt
"""
    with subprocess.Popen(
        [sys.executable, "-c", program], stderr=subprocess.PIPE, text=True
    ) as run:
        line = next(line for line in run.stderr if line.startswith("plait:"))
        run.send_signal(signal.SIGINT)
    assert "finishing 50 queued operations; press Ctrl-C again" in line
    assert run.returncode == -signal.SIGINT


def test_libraries_are_adapted_after_a_tool_has_wrapped_the_finders():
    script = """import sys, types, plait
sys.meta_path[:] = [types.SimpleNamespace(find_spec=each.find_spec) for each in sys.meta_path]
import einops
assert type(einops.rearrange(plait.ones(2), 'a -> a 1')) is plait.Array
assert 'plait._adapters.einops' in sys.modules"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)
