#!/usr/bin/env bash
# Runs a command in new PID, mount and network namespaces, then removes the lab's folder and
# cgroups. It does so even when its parent has been killed.
set -u

# The first process reaps orphans and holds the way back to the machine's network on descriptor 3.
# When it ends, the kernel ends all the others.
unshare --pid --fork --kill-child --mount-proc --net \
  bash -c '"$@" 3<&-; exit' init "$@" 3</proc/self/ns/net
status=$?

for cgroup in ${NOMADPAAS_LAB_CGROUPS:?}; do
  [[ -d $cgroup ]] && find "$cgroup" -depth -type d -delete
done
rm -rf "${NOMADPAAS_LAB_DIR:?}"
exit "$status"
