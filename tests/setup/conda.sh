# shellcheck shell=bash
# Packages from conda-forge, where micromamba exists.

# from_conda PACKAGE VERSION
from_conda() {
  has micromamba || return
  say "installing $1 $2 from conda-forge"
  prefix=${tools:?}/conda/$1-$2
  rm -rf "$prefix"
  micromamba create --quiet --yes --root-prefix "${scratch:?}/mamba" --prefix "$prefix" \
    --override-channels --channel conda-forge "$1=$2" >&2
}
