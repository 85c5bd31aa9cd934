#!/usr/bin/env bash
# Prints the lines of engine/ and storage/ that their tests leave out, and fails below 95%.
# It needs gcovr and nvcc, and builds in build/coverage.
set -euo pipefail
cd "$(dirname "$0")/.."
build=build/coverage

cmake -S . -B $build -G Ninja -DCMAKE_BUILD_TYPE=None -DPLAIT_BUILD_EXAMPLES=OFF \
  -DCMAKE_EXE_LINKER_FLAGS=-Wl,-u,__gcov_dump \
  -DCMAKE_CXX_FLAGS='--coverage -fprofile-update=atomic -fprofile-abs-path' >/dev/null
cmake --build $build --target engine_tests process_cases storage_test cuda_test
find $build -name '*.gcda' -delete
for layer in engine storage cuda; do ctest --test-dir $build/tests/$layer --output-on-failure | tail -n 20; done
gcovr --filter engine/ --filter storage/ --fail-under-line 95 $build
