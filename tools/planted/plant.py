#!/usr/bin/env python3
"""Plants each fault of faults.py in a copy of the sources, and sees if plait-stress catches it."""

import argparse
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

from faults import FAULTS, Fault

ROOT = Path(__file__).resolve().parents[2]
COPY = ROOT / "build" / "planted"
SOURCES = ["cmake", "engine", "storage", "ops", "interop", "tools"]
VERDICTS = [r"^SUMMARY: (\w+: [\w -]+?) [(/.]", r"^\w+\.(?:cpp|h):\d+: (.*)", r"^FAILED: (.*)"]


def planted(fault: Fault) -> str:
    text = (ROOT / fault.file).read_text()
    if (count := text.count(fault.sound)) != 1:
        sys.exit(f"'{fault.name}': {fault.file} has {count} of {fault.sound!r}, but must have one")
    return text.replace(fault.sound, fault.faulty)


def copy_if_changed(source: str, target: str) -> None:
    if not Path(target).exists() or Path(target).read_bytes() != Path(source).read_bytes():
        shutil.copy(source, target)


def restore_copy() -> None:
    for folder in SOURCES:
        shutil.copytree(
            ROOT / folder, COPY / folder, copy_function=copy_if_changed, dirs_exist_ok=True
        )
    for file in ["CMakeLists.txt", "CMakePresets.json", "LICENSE"]:
        copy_if_changed(str(ROOT / file), str(COPY / file))


def cmake(*arguments: str, tree: Path = COPY) -> None:
    environment = os.environ | {"CCACHE_BASEDIR": str(tree), "CCACHE_NOHASHDIR": "1"}
    done = subprocess.run(
        ["cmake", *arguments], cwd=tree, env=environment, capture_output=True, text=True
    )
    if done.returncode != 0:
        sys.exit(done.stdout + done.stderr)


def stand_in_driver(preset: str) -> str:
    """Builds it from the sound sources, which needs nvcc. Returns its folder."""
    cmake("--preset", preset, tree=ROOT)
    cmake("--build", "--preset", preset, "--target", "stand_in_driver", tree=ROOT)
    return str(ROOT / "build" / preset / "stand-in")


def stress(preset: str, on_streams: bool, seconds: float) -> str | None:
    """Builds the copy and runs the tool. Returns what it found, if anything."""
    options = [f"-DPLAIT_BUILD_{part}=OFF" for part in ["BENCHMARKS", "EXAMPLES", "TESTS"]]
    if preset != "tsan":  # One of its faults is in a header that most sources include.
        options.append(f"-DCMAKE_PROJECT_INCLUDE={COPY / 'tools' / 'planted' / 'apart.cmake'}")
    cmake("--preset", preset, *options)
    cmake("--build", "--preset", preset, "--target", "plait-stress")
    command = [str(COPY / "build" / preset / "tools" / "plait-stress"), "--seed=1", "--threads=6"]
    command += [f"--seconds={seconds}", "--timeout=10"] + ["--yields"] * (preset != "release")
    environment = dict(os.environ)
    if on_streams:
        command.append("--scenario=streams")
        environment["LD_LIBRARY_PATH"] = stand_in_driver(preset)
    start = time.monotonic()
    done = subprocess.run(
        command, env=environment, capture_output=True, text=True, errors="replace"
    )
    if done.returncode == 0:
        return None
    verdicts = (re.search(pattern, done.stdout, re.MULTILINE) for pattern in VERDICTS)
    if (verdict := next(filter(None, verdicts), None)) is None:
        sys.exit(done.stdout + done.stderr)
    scenario = re.search(r"--scenario (\w+)", done.stdout)
    place = scenario[1] if scenario else "exit"
    return f"{place}, {time.monotonic() - start:.0f} s: {verdict[1]}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="plant only the faults with one of these words")
    parser.add_argument("--seconds", type=float, default=60, help="time to catch each (60)")
    parser.add_argument("--check", action="store_true", help="only see that each edit applies")
    options = parser.parse_args()
    faults = [f for f in FAULTS if any(word in f.name for word in options.words or [""])]
    if not faults:
        parser.error("no fault has such a name")
    texts = {fault: planted(fault) for fault in faults}
    if options.check:
        return

    restore_copy()
    for preset, on_streams in sorted({(fault.preset, fault.on_streams) for fault in faults}):
        if finding := stress(preset, on_streams, 3):
            sys.exit(f"the {preset} build fails with nothing planted: {finding}")
    caught = 0
    for fault, text in texts.items():
        (COPY / fault.file).write_text(text)
        finding = stress(fault.preset, fault.on_streams, options.seconds)
        restore_copy()
        caught += finding is not None
        print(f"{fault.name} ({fault.preset}): {finding or 'MISSED'}", flush=True)
    print(f"caught {caught} of {len(faults)}")
    sys.exit(caught != len(faults))


if __name__ == "__main__":
    main()
