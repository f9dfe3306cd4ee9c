#!/usr/bin/env bash
# node.sh NAME LAB_DIR: makes fresh namespaces look like a machine of their own, then holds them open.
set -euo pipefail

echo "$1" >/proc/sys/kernel/hostname

# Mounted again from inside the cgroup namespace, a hierarchy shows only this node's subtree.
mapfile -t hierarchies < <(findmnt --raw --noheadings --types cgroup,cgroup2 -o FSTYPE,TARGET,FS-OPTIONS)
for hierarchy in "${hierarchies[@]}"; do
  read -r type target options <<<"$hierarchy"
  umount --lazy "$target"
  mount -t "$type" -o "${options%%,release_agent=*}" cgroup "$target"
  echo $$ >"$target/daemons/cgroup.procs"
done

# Docker and the CNI plugins write to /run, /etc and /var/lib whatever their configuration says,
# so each node has its own. The overlay shows the machine's /etc, whose settings are hidden again.
bash "$2/hide.sh" /run
mkdir -p /run/etc/{upper,work}
mount -t overlay overlay -o lowerdir=/etc,upperdir=/run/etc/upper,workdir=/run/etc/work /etc
bash "$2/hide.sh"

# The node's folder by a shorter path, since that of a socket may have only 107 bytes.
mkdir /run/node
mount --bind "$(dirname "$0")" /run/node

rm -f /etc/resolv.conf /etc/hosts
echo 'nameserver 127.0.0.1' >/etc/resolv.conf
echo "127.0.0.1 localhost $1" >/etc/hosts

echo ready
exec sleep infinity
