# shellcheck shell=bash
# The makers' release archives, checked against the checksums published beside them.
#
# With NOMADPAAS_RELEASE_MIRROR set, https://HOST/PATH is fetched from MIRROR/HOST/PATH.

# from_release FOLDER-URL ARCHIVE CHECKSUM-FILE [CHECKSUM-PROGRAM]
from_release() {
  local url=$1 archive=$2 checksums=$3 published actual
  if [[ -n ${NOMADPAAS_RELEASE_MIRROR:-} ]]; then
    url=$NOMADPAAS_RELEASE_MIRROR/${url#https://}
  fi
  say "downloading $url/$archive"
  download "$url" "$checksums" && download "$url" "$archive" || return

  published=$(published_checksum "$archive" <"${scratch:?}/$checksums")
  read -r actual _ < <("${4:-sha256sum}" <"$scratch/$archive")
  if [[ $actual != "$published" ]]; then
    say "refusing $archive: its checksum is $actual, but $checksums gives ${published:-none}"
    return 1
  fi

  prefix=${tools:?}/release/$archive
  rm -rf "$prefix" && mkdir -p "$prefix" || return
  case $archive in
    *.zip) unzip -q "$scratch/$archive" -d "$prefix" ;;
    *) tar -xzf "$scratch/$archive" -C "$prefix" ;;
  esac
}

download() {
  curl --fail --silent --show-error --location --retry 3 --connect-timeout 20 \
    --output "$scratch/$2" "$1/$2"
}

# Prints one file's checksum from sha256sum's format, where `*` marks a binary file.
published_checksum() {
  local checksum name
  while read -r checksum name || [[ -n $checksum ]]; do
    [[ ${name#\*} == "$1" ]] && echo "$checksum" && return
  done
}
