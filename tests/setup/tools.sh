# shellcheck shell=bash
# The tools: how to tell that one is there, and its sources in order of preference.
#
# A source unpacks under $tools and sets $prefix to the folder that it filled. Sources are tried
# as conditions, where `set -e` does not apply, so each of their steps checks its own result.

: "${tools:?}"
prefix=

nomad_version=1.11.3
consul_version=1.21.5
traefik_version=3.7.1
caddy_version=2.11.2
vault_version=2.0.1
postgresql_version=18.6
redis_version=8.8.0
opentofu_version=1.11.5
etcd_version=3.4.16
cni_version=1.3.0
node_version=22.22.3
nextest_version=0.9.132
deny_version=0.19.0
shellcheck_version=0.11.0
actionlint_version=1.7.12
mdbook_version=0.5.2
lychee_version=0.23.0
prometheus_version=2.42.0
schemathesis_version=4.32.5
git_version=2.56.0
openssh_version=10.5p1

machine=$(uname -m)
case $machine in
  x86_64) arch=amd64 ;;
  aarch64) arch=arm64 ;;
  *) arch=$machine ;;
esac

is_present() {
  case $1 in
    iptables) has iptables && has iptables-restore ;;
    cni-plugins) [[ -x $tools/cni/bridge ]] ;;
    libfaketime) [[ -e $tools/libfaketime.so ]] ;;
    systemd-root) [[ -d $tools/systemd-root ]] ;;
    postgresql) has postgres && has initdb ;;
    postgresql-tree) [[ -x $tools/postgresql/bin/pg_config ]] ;;
    *) has "$1" ;;
  esac
}

fetch() {
  case $1 in
    nomad)
      { from_conda nomad $nomad_version || from_hashicorp nomad $nomad_version; } && expose nomad
      ;;
    consul)
      # Nomad needs Consul 1.8. conda-forge stops at 1.7, and Debian dropped it after bullseye.
      { from_debian_suite bullseye consul || from_hashicorp consul $consul_version; } && expose consul
      ;;
    traefik)
      { from_conda traefik $traefik_version || from_traefik; } && expose traefik
      ;;
    caddy)
      { from_conda caddy $caddy_version || from_caddy; } && expose caddy
      ;;
    vault)
      { from_conda vault $vault_version || from_hashicorp vault $vault_version; } && expose vault
      ;;
    etcd)
      { from_conda etcd $etcd_version || from_etcd; } && expose etcd
      ;;
    tofu)
      { from_conda opentofu $opentofu_version || from_opentofu; } && expose tofu
      ;;
    cni-plugins)
      { from_system_cni || from_conda cni-plugins $cni_version || from_cni; } && expose_cni
      ;;
    cargo-nextest)
      { from_conda cargo-nextest $nextest_version || from_nextest; } && expose cargo-nextest
      ;;
    cargo-deny)
      { from_conda cargo-deny $deny_version || from_crates cargo-deny $deny_version; } && expose cargo-deny
      ;;
    mdbook)
      { from_conda mdbook $mdbook_version || from_crates mdbook $mdbook_version; } && expose mdbook
      ;;
    lychee)
      { from_conda lychee $lychee_version || from_crates lychee $lychee_version; } && expose lychee
      ;;
    prometheus | promtool)
      # conda-forge's package has no promtool.
      { from_debian prometheus || from_prometheus; } && expose prometheus promtool
      ;;
    schemathesis)
      from_pypi schemathesis $schemathesis_version && expose schemathesis
      ;;
    node | npm)
      { from_conda nodejs $node_version || from_nodejs; } && expose node npm
      ;;
    actionlint)
      { from_conda actionlint $actionlint_version || from_actionlint; } && expose actionlint
      ;;
    # The makers of the rest publish no archive with a checksum.
    shellcheck)
      { from_conda shellcheck $shellcheck_version || from_debian shellcheck; } && expose shellcheck
      ;;
    postgresql)
      { from_system_postgresql || from_conda postgresql $postgresql_version; } && expose initdb postgres
      ;;
    git)
      from_conda git $git_version && expose git git-upload-pack
      ;;
    ssh | sshd)
      # Debian's server looks for its helpers at fixed paths, so it cannot run unpacked.
      from_conda openssh $openssh_version && expose ssh ssh-keygen sshd
      ;;
    postgresql-tree)
      # An image takes more of it than its programs.
      { from_conda postgresql $postgresql_version || from_system_postgresql; } &&
        ln -sfn "$prefix" "$tools/postgresql"
      ;;
    redis-server)
      from_conda redis-server $redis_version && expose redis-server
      ;;
    dockerd)
      from_debian docker.io containerd runc && expose containerd containerd-shim-runc-v2 runc dockerd
      ;;
    chromium)
      from_debian chromium fonts-dejavu-core && expose_chromium
      ;;
    pebble)
      from_debian pebble && expose pebble-challtestsrv pebble
      ;;
    iptables)
      from_debian iptables && expose_iptables
      ;;
    nft)
      from_debian nftables && expose nft
      ;;
    ip)
      from_debian iproute2 && expose ip
      ;;
    libfaketime)
      from_debian libfaketime && ln -sfn "$prefix"/usr/lib/*/faketime/libfaketimeMT.so.1 "$tools/libfaketime.so"
      ;;
    zip | unzip)
      from_debian "$1" && expose "$1"
      ;;
    dpkg-deb)
      say "it is in the package dpkg; FORMATS='rpm tar' does without"
      return 1
      ;;
    rpmbuild)
      from_debian rpm rpm-common && expose_rpmbuild
      ;;
    systemd-root)
      bootstrap systemd-root systemd,systemd-sysv,dbus,nftables,ca-certificates,man-db,rpm
      ;;
    busybox-static)
      { from_system_busybox || from_debian busybox-static; } && expose_as busybox-static busybox
      ;;
    *)
      say "unknown tool $1"
      return 1
      ;;
  esac
}

from_hashicorp() {
  from_release "https://releases.hashicorp.com/$1/$2" "$1_$2_linux_$arch.zip" "$1_$2_SHA256SUMS"
}

from_traefik() {
  local name=traefik_v$traefik_version
  from_release "https://github.com/traefik/traefik/releases/download/v$traefik_version" \
    "${name}_linux_$arch.tar.gz" "${name}_checksums.txt"
}

from_caddy() {
  local name=caddy_$caddy_version
  from_release "https://github.com/caddyserver/caddy/releases/download/v$caddy_version" \
    "${name}_linux_$arch.tar.gz" "${name}_checksums.txt" sha512sum
}

from_actionlint() {
  local name=actionlint_$actionlint_version
  from_release "https://github.com/rhysd/actionlint/releases/download/v$actionlint_version" \
    "${name}_linux_$arch.tar.gz" "${name}_checksums.txt"
}

from_cni() {
  local archive=cni-plugins-linux-$arch-v$cni_version.tgz
  from_release "https://github.com/containernetworking/plugins/releases/download/v$cni_version" \
    "$archive" "$archive.sha256"
}

from_etcd() {
  local name=etcd-v$etcd_version-linux-$arch
  from_release "https://github.com/etcd-io/etcd/releases/download/v$etcd_version" \
    "$name.tar.gz" SHA256SUMS && prefix=$prefix/$name
}

from_opentofu() {
  local name=tofu_$opentofu_version
  from_release "https://github.com/opentofu/opentofu/releases/download/v$opentofu_version" \
    "${name}_linux_$arch.tar.gz" "${name}_SHA256SUMS"
}

# Debian keeps the server's programs off the PATH.
from_system_postgresql() {
  for prefix in /usr/lib/postgresql/*; do
    [[ -x $prefix/bin/postgres ]] && return
  done
  return 1
}

from_nextest() {
  local release=cargo-nextest-$nextest_version
  local name=$release-$machine-unknown-linux-gnu
  from_release "https://github.com/nextest-rs/nextest/releases/download/$release" \
    "$name.tar.gz" "$name.sha256"
}

# from_crates PACKAGE VERSION: built from source, which takes minutes.
from_crates() {
  say "building $1 $2"
  prefix=$tools/cargo/$1-$2
  cargo install --quiet --locked --root "$prefix" --version "$2" "$1" >&2
}

from_prometheus() {
  local name=prometheus-$prometheus_version.linux-$arch
  from_release "https://github.com/prometheus/prometheus/releases/download/v$prometheus_version" \
    "$name.tar.gz" sha256sums.txt && prefix+=/$name
}

# from_pypi PACKAGE VERSION: into a virtual environment of its own.
from_pypi() {
  has python3 || return
  say "installing $1 $2 from PyPI"
  prefix=$tools/python/$1-$2
  python3 -m venv --clear "$prefix" &&
    "$prefix/bin/pip" install --quiet --disable-pip-version-check "$1==$2" >&2
}

from_nodejs() {
  local name=node-v$node_version-linux-${arch/amd64/x64}
  from_release "https://nodejs.org/dist/v$node_version" "$name.tar.gz" SHASUMS256.txt &&
    prefix=$prefix/$name
}

from_system_cni() {
  for prefix in /opt/cni/bin /usr/lib/cni /usr/libexec/cni; do
    [[ -x $prefix/bridge ]] && return
  done
  return 1
}

# Images hold no libraries, so a dynamically linked busybox will not do.
from_system_busybox() {
  local path
  path=$(command -v busybox) && ! ldd "$path" &>/dev/null && prefix=$(dirname "$path")
}

# Prints the path of a program under $prefix.
locate() {
  local folder
  for folder in "$prefix"{,/bin,/sbin,/usr/bin,/usr/sbin,/lib/cni}; do
    [[ -f $folder/$1 && -x $folder/$1 ]] && echo "$folder/$1" && return
  done
  say "$prefix holds no $1"
  return 1
}

expose() {
  local program
  for program in "$@"; do
    expose_as "$program" "$program" || return
  done
}

# expose_as NAME PROGRAM: a link, or a wrapper if libraries were unpacked along with the program.
expose_as() {
  local path
  path=$(locate "$2") || return
  if [[ $(ldd "$path" 2>/dev/null) == *'not found'* ]]; then
    wrap "$1" "$path"
  else
    ln -sfn "$path" "$tools/bin/$1"
  fi
}

# wrap NAME PATH [VARIABLE=VALUE...]
wrap() {
  local name=$1 path=$2 libraries=lib/$machine-linux-gnu
  shift 2
  {
    echo '#!/usr/bin/env bash'
    printf 'export %q\n' "LD_LIBRARY_PATH=$prefix/usr/$libraries:$prefix/$libraries" "$@"
    printf 'exec %q "$@"\n' "$path"
  } >"$tools/bin/.$name" && chmod +x "$tools/bin/.$name" && mv "$tools/bin/.$name" "$tools/bin/$name"
}

expose_cni() {
  local bridge
  bridge=$(locate bridge) && ln -sfn "$(dirname "$bridge")" "$tools/cni"
}

# Debian's launcher expects the system's paths, and without a font no text takes up room.
expose_chromium() {
  printf '<fontconfig><include ignore_missing="yes">%s</include><dir>%s</dir></fontconfig>\n' \
    /etc/fonts/fonts.conf "$prefix/usr/share/fonts" >"$prefix/fonts.conf" &&
    wrap chromium "$prefix/usr/lib/chromium/chromium" "FONTCONFIG_FILE=$prefix/fonts.conf" \
      "LD_LIBRARY_PATH=$(printf '%s:' "$prefix"/{usr/,}lib/"$machine"-linux-gnu{,/pulseaudio})$prefix/usr/lib/chromium"
}

# iptables loads its matches and targets from a folder whose path is compiled in.
expose_iptables() {
  local name extensions=XTABLES_LIBDIR=$prefix/usr/lib/$machine-linux-gnu/xtables
  for name in ip6tables iptables; do
    wrap "$name" "$prefix/usr/sbin/$name-nft" "$extensions" &&
      wrap "$name-restore" "$prefix/usr/sbin/$name-nft-restore" "$extensions" || return
  done
}

# rpmbuild reads its macros from a folder whose path is compiled in.
expose_rpmbuild() {
  wrap rpmbuild "$prefix/usr/bin/rpmbuild" "RPM_CONFIGDIR=$prefix/usr/lib/rpm"
}
