#!/usr/bin/env bash
# hide.sh [FOLDER...]: in this mount namespace, covers each FOLDER with an empty tmpfs, and likewise
# each folder from which the product or a server would read the machine's own state or settings.
#
# The paths in the file `needed`, beside this script, stay visible. For example, a CI user's
# checkout and tools may be under /var/lib.
set -euo pipefail

mapfile -t needed <"$(dirname "$0")/needed"

for folder in "$@" /var/lib /opt/cni /etc/{nomadpaas,cni,containerd,docker,traefik,caddy}; do
  [[ -d $folder ]] || continue
  # The working directory stays under the new mount, so a relative path reaches the old files.
  cd -P "$folder"
  mount -t tmpfs -o mode=755 tmpfs "$PWD"
  for path in "${needed[@]}"; do
    [[ $path == "$PWD"/* ]] || continue
    mkdir -p "$path"
    mount --no-canonicalize --rbind "./${path#"$PWD"/}" "$path"
  done
done
