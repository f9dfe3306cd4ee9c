# shellcheck shell=bash
# Debian packages, where apt exists. They are unpacked, not installed, and apt works on private
# state: nothing needs root, no service starts and the system stays as it was.

# from_debian PACKAGE...: from the machine's own sources, with the libraries that it lacks.
from_debian() {
  has apt-get || return
  say "unpacking $* from the system's packages"
  apt_update system &&
    apt_in system install --download-only --reinstall --no-install-recommends --yes "$@" >/dev/null &&
    unpack_debs system "$1"
}

# from_debian_suite SUITE PACKAGE: from another release, on the Debian mirror that the machine uses.
from_debian_suite() {
  local suite=$1 package=$2 mirrors
  has apt-get && apt_update system || return
  # shellcheck disable=SC2016 # apt expands this one.
  mirrors=$(apt_in system indextargets --format '$(REPO_URI)' 'Label: Debian')
  [[ -n $mirrors ]] || return

  say "unpacking $package from Debian $suite"
  mkdir -p "${scratch:?}/apt/$suite"
  echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] ${mirrors%%$'\n'*} $suite main" \
    >"$scratch/apt/$suite/sources.list"
  apt_update "$suite" &&
    (cd "$scratch/apt/$suite/archives" && apt_in "$suite" download "$package") &&
    unpack_debs "$suite" "$package"
}

# bootstrap NAME PACKAGES: the root file system of a small machine, in $tools/NAME. It is of this
# machine's own release, so that what is built here runs there. This one needs root.
bootstrap() {
  local suite mirrors components=main root=${scratch:?}/$1
  from_debian debootstrap || return
  suite=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
  if grep -qx ID=ubuntu /etc/os-release; then components+=,universe; fi
  # shellcheck disable=SC2016 # apt expands this one.
  mirrors=$(apt_in system indextargets --format '$(REPO_URI)' "Release: $suite" 'Component: main')
  [[ -n $mirrors ]] || return

  say "installing $suite into a folder"
  # In a namespace, so that no mount is left if it fails.
  DEBOOTSTRAP_DIR=$prefix/usr/share/debootstrap unshare --mount "$prefix/usr/sbin/debootstrap" \
    --variant=minbase --components=$components --include="$2" "$suite" "$root" \
    "${mirrors%%$'\n'*}" >/dev/null &&
    rm -f "$root"/var/cache/apt/archives/*.deb && mv "$root" "${tools:?}/$1"
}

# apt_in STATE ARGUMENT...: apt-get with its own lists and cache, and its own sources if it has any.
apt_in() {
  local state=$scratch/apt/$1
  shift
  local options=(
    -o "Dir::State::Lists=$state/lists" -o "Dir::Cache=$state" -o Debug::NoLocking=true
    -o "APT::Sandbox::User=$(id -un)" -o Acquire::Languages=none -o Acquire::Retries=3
    -c "$scratch/apt/no-hooks.conf"
  )
  if [[ -f $state/sources.list ]]; then
    options+=(-o "Dir::Etc::SourceList=$state/sources.list" -o Dir::Etc::SourceParts=-)
  fi
  apt-get -qq "${options[@]}" "$@"
}

apt_update() {
  local state=$scratch/apt/$1
  [[ -e $state/updated ]] && return
  mkdir -p "$state"/{lists,archives}/partial
  # The system's hooks refresh and clean the system's caches, whichever lists were updated.
  printf '#clear APT::Update::%s;\n' Pre-Invoke Post-Invoke Post-Invoke-Success \
    >"$scratch/apt/no-hooks.conf"
  apt_in "$1" update && touch "$state/updated"
}

# unpack_debs STATE NAME
unpack_debs() {
  local deb
  prefix=${tools:?}/debian/$2
  rm -rf "$prefix" && mkdir -p "$prefix" || return
  for deb in "$scratch/apt/$1"/archives/*.deb; do
    dpkg -x "$deb" "$prefix" && rm "$deb" || return
  done
}
