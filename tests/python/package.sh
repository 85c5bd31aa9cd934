#!/usr/bin/env bash
# package.sh WAY [PYTHON]: installs the package in a new environment, and runs the tracker there.
# WAY is wheel (built from the sdist, then repaired), folder or git. PYTHON is build/venv's by default.
set -euxo pipefail
source=$(realpath "$(dirname "$0")/../..")
way=$1 python=${2-$source/build/venv/bin/python}

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
"$python" -m venv --without-pip user
install() { "$python" -m pip --python user/bin/python install -q --no-compile "$@"; }

case $way in
  wheel)
    "$python" -m build --sdist --outdir . "$source"
    tar xf plait-*.tar.gz --one-top-level=sdist --strip-components=1
    # With the release build's compiler, relative paths and flags, ccache has the libraries' objects.
    CXX=${CXX:-c++} CCACHE_BASEDIR=$work/sdist "$python" -m build --wheel --outdir built sdist \
      -Cbuild-dir=build/release -Ccmake.define.PLAIT_EMPTY_KERNELS=ON \
      -Ccmake.define.PLAIT_WARNINGS_AS_ERRORS="${PLAIT_WARNINGS_AS_ERRORS:-OFF}"
    PATH=$(dirname "$python"):$PATH "$python" -m auditwheel repair -w repaired built/*.whl
    install repaired/*.whl
    # Whatever it loads from outside the wheel is part of every Linux system.
    if ldd user/lib/*/site-packages/plait/_core.*.so | grep '=>' |
      grep -vE "$work/user|lib(c|m|mvec|dl|rt|pthread|gcc_s|stdc\+\+)\.so"; then
      exit 1
    fi
    ;;
  folder) install "$source" ;;
  git) install "git+file://$source" ;;
  *) echo "there is no way '$way'" && exit 2 ;;
esac

ls user/lib/*/site-packages/plait/{_core.pyi,py.typed,mx/nd.py}
cp "$source/examples/track.py" .
user/bin/python -I track.py | grep -x 'frames=300 detections=1260 matches=1232 tracks=28 longest=60'
