# shellcheck shell=bash disable=SC2016,SC2154 # The scripts expand their own $1, and `build` sets the rest.
# Each function writes the package $name, whose files are in $usr, to $out.

make_deb() {
  local root=$scratch/deb/$name
  mkdir -p "$root/DEBIAN"
  cp --archive --link "$usr" "$root"
  # Debian's zsh looks elsewhere.
  mv "$root"/usr/share/zsh/{site-functions,vendor-completions}
  cat >"$root/DEBIAN/control" <<END
Package: $name
Version: $ordered_version-$revision
Architecture: $(dpkg --print-architecture)
Maintainer: NomadPaaS
Section: admin
Priority: optional
Installed-Size: $(du --summarize --apparent-size -k "$usr" | cut -f1)
Depends: libc6 (>= $(oldest_glibc)), libgcc-s1, ${needs[$name]}
Description: ${summaries[$name]}
END
  if [[ $name == nomadpaas-hub ]]; then
    echo 'Recommends: git, openssh-client' >>"$root/DEBIAN/control"
  fi
  if is_daemon; then
    script 'case $1 in configure) installed ;; esac' >"$root/DEBIAN/postinst"
    script 'case $1 in remove) removing ;; esac' >"$root/DEBIAN/prerm"
    script 'case $1 in remove) removed ;; purge) purged ;; esac' >"$root/DEBIAN/postrm"
    chmod +x "$root"/DEBIAN/p*
  fi
  dpkg-deb --root-owner-group -Zgzip -z"$level" --build "$root" "$out" >/dev/null
}

make_rpm() {
  local top=$scratch/rpm/$name
  mkdir -p "$top"
  {
    if [[ $name == nomadpaas-hub ]]; then echo 'Recommends: git-core, openssh-clients'; fi
    cat <<END
Name: $name
Version: $ordered_version
Release: $revision
Summary: ${summaries[$name]}
License: Apache-2.0
AutoReqProv: no
Requires: glibc >= $(oldest_glibc), libgcc, ${needs[$name]}
%description
${summaries[$name]}.
%install
cp --archive --link '$usr' '%{buildroot}'
%files
%defattr(-, root, root)
END
    # Its files, and of the folders only its own.
    find "$usr" \( -type d -name "$name" -prune -o -type f \) -printf '/usr/%P\n'
    if is_daemon; then
      # $1 counts the versions that will be left.
      echo %post && script installed
      echo %preun && script 'case $1 in 0) removing ;; esac'
      echo %postun && script 'case $1 in 0) removed ;; esac'
    fi
  } >"$top/spec"
  rpmbuild --quiet -bb "$top/spec" --define "_topdir $top" --define "_tmppath $top" \
    --define "_dbpath $top/db" --define "_rpmdir $out" --define "_binary_payload w$level.gzdio" \
    --define '_rpmfilename %%{NAME}-%%{VERSION}-%%{RELEASE}.%%{ARCH}.rpm' \
    --define '_build_id_links none' --define '__os_install_post %{nil}' \
    --define '__check_files %{nil}' --define '_buildhost nomadpaas'
}

make_tar() {
  local folder=$name-$version-linux-$machine
  tar --create --directory "$usr/.." --transform "s/^usr/$folder/" --sort name --owner 0 --group 0 usr |
    gzip "-${level/0/1}" >"$out/$folder.tar.gz"
}
