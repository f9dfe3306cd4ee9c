# shellcheck shell=sh
# What a daemon's package does to the system. Each of its scripts sets $role to hub or agent, has
# this text, and calls one function. None of them touches the state in /var/lib.

package=nomadpaas-${role:?}

has_systemd() { [ -d /run/systemd/system ]; }

# After an install or an upgrade. Only a daemon that was running is started.
installed() {
  systemd-sysusers "$package.conf"
  systemd-tmpfiles --create "$package.conf"
  if has_systemd; then
    systemctl daemon-reload
    systemctl try-restart "$package.service" || echo "$package is upgraded, but did not start" >&2
  fi
}

removing() {
  if has_systemd; then systemctl stop "$package.service"; fi
  systemctl --quiet disable "$package.service"
}

removed() {
  if has_systemd; then systemctl daemon-reload; fi
}

purged() {
  rm -f "/etc/nomadpaas/$role.toml"
  if [ "$role" = agent ]; then rm -rf /etc/nomadpaas/credentials; fi
  rmdir /etc/nomadpaas 2>/dev/null || true
}
