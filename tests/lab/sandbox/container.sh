#!/usr/bin/env bash
# container.sh IMAGE DIR [OUTSIDE:INSIDE...]: boots systemd from the root file system IMAGE, on this
# host's network. What it writes is kept in DIR for the next boot, and it can read each path OUTSIDE.
set -euo pipefail

if [[ $$ != 1 ]]; then
  # systemd takes over the cgroup that it starts in.
  hierarchy=$(findmnt --noheadings --first-only --types cgroup2 --output TARGET)
  cgroup=$(mktemp -d "$hierarchy/container.XXXXXX")
  echo $$ >"$cgroup/cgroup.procs"
  exec unshare --pid --mount --ipc --uts --cgroup --fork --kill-child bash "$0" "$@"
fi

image=$1 dir=$2
shift 2
mkdir -p "$dir"/{upper,work,root}
mount -t overlay overlay -o "lowerdir=$image,upperdir=$dir/upper,workdir=$dir/work" "$dir/root"
cd "$dir/root"

# The kernel is shared, so its settings are out of reach.
mount -t proc proc proc
mount --bind -o ro proc/sys proc/sys
mount -t sysfs -o ro sysfs sys
mount -t cgroup2 cgroup2 sys/fs/cgroup
mount -t tmpfs -o mode=755 tmpfs dev
cp -a /dev/{null,zero,full,random,urandom,tty} dev
ln -s pts/ptmx dev/ptmx

for pair in "$@"; do
  outside=${pair%:*} inside=.${pair##*:}
  if [[ -f $outside ]]; then touch "$inside"; else mkdir -p "$outside" "$inside"; fi
  mount --bind -o ro "$outside" "$inside"
done
uname --nodename >etc/hostname
echo 'nameserver 127.0.0.1' >etc/resolv.conf
# Nothing but what a test starts: no timers, no logins.
for unit in timers.target getty.target; do
  ln -sfn /dev/null "etc/systemd/system/$unit"
done

pivot_root . mnt
umount --lazy mnt
# Units get their credentials by a mount that has to propagate.
mount --make-rshared /
exec env -i container=lab /usr/bin/setpriv \
  --bounding-set -sys_module,-sys_time,-sys_rawio,-syslog,-audit_control,-audit_read /sbin/init
