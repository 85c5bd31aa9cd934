#!/usr/bin/env bash
# Checks every interleaving of a model with spin.
set -euo pipefail

if (($# == 0)) || [[ $1 == -* ]]; then
  cat >&2 <<'END'
usage: check.sh MODEL.pml [-DNAME[=VALUE]...] [--large] [--breaks PROPERTY]

Passes if the search is complete and every property holds, or prints the steps that break one.
  --large            optimise the verifier, and let it have 4 GB, not 1
  --breaks PROPERTY  pass only if PROPERTY is broken
END
  exit 2
fi

model=$(realpath "$1")
defines=() breaks='' compile=(-O0 -DMEMLIM=1024) search=(-m1000000 -w20)
while shift && (($#)); do
  case $1 in
    --breaks) shift && breaks=${1:?--breaks needs a property} ;;
    --large) compile=(-O1 -DMEMLIM=4096) search=(-m10000000 -w25) ;;
    *) defines+=("$1") ;;
  esac
done

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
cp "${model%/*}"/*.pml . # The trail is written beside the model.
model=${model##*/}

spin "${defines[@]}" -a "$model"
cc "${compile[@]}" -w -DSAFETY -DNOFAIR -o pan pan.c
# -E: threads end asleep. Each model judges for itself whether they should be.
./pan -n -E "${search[@]}" >report || true
grep -E '^pan:|^error|errors:|states, stored|total actual' report

if [[ $breaks ]]; then
  grep -q "^pan:1: assertion violated ($breaks&&" report && exit
  echo "the planted fault did not break $breaks" && exit 1
fi
[[ ! -e $model.trail ]] || { spin "${defines[@]}" -t -p "$model" && exit 1; }
# A search that runs out of depth or memory reports no errors either.
grep -q 'errors: 0$' report && ! grep -E 'too small|not completed' report
