#!/usr/bin/env bash
# consume.sh WAY SOURCE BUILD: builds and runs project/ against Plait's source or build folder.
set -euxo pipefail
way=$1 source=$2 build=$3

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
cp -r "$source/tests/consumer/project" .

launcher=()

# consume PROGRAM CMAKE_ARGUMENTS...
consume() {
  rm -rf out
  cmake -S project -B out --no-warn-unused-cli -DCMAKE_DISABLE_FIND_PACKAGE_GTest=ON "${@:2}"
  cmake --build out --target "$1"
  "${launcher[@]}" "out/$1"
}

install_and_move() {
  cmake --install "$1" --prefix "$work/first"
  mv first 'moved prefix'
  if grep -rIF -e "$source" -e "$1" -e "$work" 'moved prefix'; then
    echo "the package holds a path of the machine that built it" && exit 1
  fi
}

# With the release build's relative paths and flags, ccache has most of the objects.
install_a_copy() {
  mkdir copy
  cp -r "$source"/{CMakeLists.txt,LICENSE,cmake,engine,storage,ops,interop} copy
  cmake -S copy -B copy/build/release -DPLAIT_BUILD_{EXAMPLES,TESTS,TOOLS}=OFF \
    -DPLAIT_WARNINGS_AS_ERRORS="${PLAIT_WARNINGS_AS_ERRORS:-OFF}" "$@"
  CCACHE_BASEDIR=$work/copy cmake --build copy/build/release
  install_and_move "$work/copy/build/release"
}

case $way in
  engine-package)
    install_and_move "$build"
    consume uses_engine -DCMAKE_PREFIX_PATH="$work/moved prefix" -DCOMPONENTS=engine
    consume loads_plugin -DCMAKE_PREFIX_PATH="$work/moved prefix" -DCOMPONENTS=engine
    # As on a machine that has only oneTBB.
    consume uses_engine -DCMAKE_PREFIX_PATH="$work/moved prefix" \
      -DCMAKE_DISABLE_FIND_PACKAGE_{hwy,BLAS}=ON
    ;;
  whole-package)
    install_and_move "$build"
    consume uses_arrays -DCMAKE_PREFIX_PATH="$work/moved prefix" -DCMAKE_DISABLE_FIND_PACKAGE_MPI=ON
    # A C compiler links it, with nothing but what pkg-config says.
    mv 'moved prefix' prefix
    folder=$(dirname "$(find "$work/prefix" -name plait.pc)")
    read -ra flags < <(PKG_CONFIG_PATH=$folder pkg-config --cflags --libs plait)
    cc "$source/examples/allreduce.c" "${flags[@]}" -o allreduce
    LD_LIBRARY_PATH=$folder/.. ./allreduce
    ;;
  system-blas)
    install_a_copy -DPLAIT_SYSTEM_BLAS=ON -DPLAIT_EMPTY_KERNELS=ON -DPLAIT_BUILD_MPI=OFF
    consume uses_arrays -DCMAKE_PREFIX_PATH="$work/moved prefix"
    nm -D --undefined-only out/uses_arrays | grep cblas_dgemm
    ;;
  shared-package)
    install_a_copy -DBUILD_SHARED_LIBS=ON -DPLAIT_EMPTY_KERNELS=ON
    consume uses_arrays -DCMAKE_PREFIX_PATH="$work/moved prefix"
    readelf -d out/uses_arrays | grep 'libplait_engine\.so'
    ;;
  mpi-package)
    install_and_move "$build"
    cp "$source/examples/train.cpp" project
    launcher=("$source/tools/run_ranks.sh" 2)
    consume uses_mpi -DCMAKE_PREFIX_PATH="$work/moved prefix" -DCOMPONENTS=mpi
    ;;
  subdirectory)
    consume uses_engine -DPLAIT_FOLDER="$source"
    ctest --test-dir out --show-only | grep -x 'Total Tests: 0'
    ;;
  fetch)
    # A repository of the files as they are now, committed or not.
    git init -q -b main repository
    cp -r "$source"/{CMakeLists.txt,LICENSE,cmake,engine} repository
    git -C repository add .
    git -C repository -c user.name=test -c user.email=test@example.invalid -c commit.gpgsign=false \
      commit -qm Snapshot
    consume uses_engine -DPLAIT_URL="file://$work/repository" -DPLAIT_ENGINE_ONLY=ON \
      -DPLAIT_INSTALL=ON -DBUILD_SHARED_LIBS=ON
    install_and_move "$work/out"
    readelf -d 'moved prefix'/lib*/libplait_engine.so | grep NODELETE
    if nm -DC --defined-only 'moved prefix'/lib*/libplait_engine.so | grep -E 'Runtime|Executor|std::thread'; then
      echo 'the shared engine exports its insides' && exit 1
    fi
    consume uses_engine -DCMAKE_PREFIX_PATH="$work/moved prefix"
    ;;
  *) echo "there is no way '$way'" && exit 2 ;;
esac
