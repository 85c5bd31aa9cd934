#!/bin/sh
# with_compiler.sh COMPILER OTHER ARGUMENTS... is a CMake launcher that runs COMPILER, not OTHER.
compiler=$1
shift 2
exec "$compiler" "$@"
