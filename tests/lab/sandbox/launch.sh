#!/usr/bin/env bash
# Runs a command in new PID, mount and network namespaces, then removes the lab's folder and
# cgroups. It does so even when its parent has been killed.
set -u
dir=${NOMADPAAS_LAB_DIR:?}

# Inside, this script runs again as the first process. It reaps orphans, and holds the machine's
# network namespace open on descriptor 3. When it ends, the kernel ends all the others.
if [[ $$ == 1 ]]; then
  set -e
  bash "$dir/hide.sh" /run
  echo "127.0.0.1 localhost $(uname --nodename)" >"$dir/hosts"
  echo 'nameserver 127.0.0.1' >"$dir/resolv.conf"
  touch "$dir/gitconfig"
  for file in hosts resolv.conf gitconfig; do
    [[ ! -e /etc/$file ]] || mount --bind "$dir/$file" "/etc/$file"
  done
  "$@" 3<&-
  exit
fi

unshare --pid --fork --kill-child --mount-proc --net bash "$0" "$@" 3</proc/self/ns/net
status=$?

for cgroup in ${NOMADPAAS_LAB_CGROUPS:?}; do
  [[ -d $cgroup ]] && find "$cgroup" -depth -type d -delete
done
rm -rf "$dir"
exit "$status"
