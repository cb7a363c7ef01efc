#!/bin/bash
# Runs on a lab host. Publishes a package as a security update, and leaves the host's index stale.
# It takes lab-package's arguments. With none, it withdraws every security update.
set -euo pipefail
repository=/srv/lab/security
(($#)) || rm -rf "$repository"
mkdir -p "$repository/pool"

# lab-package publishes in the host's own repository, which must not get this one.
build() {
  local own=$1
  shift
  (($#)) || return 0
  mv "$own" "$own.aside"
  mkdir "$own"
  lab-package "$@" --no-refresh
  find "$own" \( -name '*.deb' -o -name '*.rpm' \) -exec mv {} "$repository/pool" \;
  rm -r "$own"
  mv "$own.aside" "$own"
}

for_apt() {
  local suite=dists/lab-security index
  index=$suite/main/binary-$(dpkg --print-architecture)
  rm -rf dists
  mkdir -p "$index"
  apt-ftparchive packages pool >"$index/Packages"
  apt-ftparchive -o APT::FTPArchive::Release::Suite=lab-security release "$suite" >Release
  mv Release "$suite"
  echo "deb [trusted=yes] copy:$repository lab-security main" >/etc/apt/sources.list.d/security.list
}

for_dnf() {
  local advisory='<update type="security" status="final"><id>LAB-%{NAME}-%{VERSION}</id><pkglist><collection>
    <package name="%{NAME}" epoch="%{EPOCHNUM}" version="%{VERSION}" release="%{RELEASE}" arch="%{ARCH}"/>
    </collection></pkglist></update>'
  echo "<updates>$(find pool -type f -exec rpm -qp --qf "$advisory" {} +)</updates>" >updateinfo.xml
  createrepo_c --quiet --no-database .
  modifyrepo_c updateinfo.xml repodata
  printf '%s\n' '[security]' "baseurl=file://$repository" gpgcheck=0 metadata_expire=never \
    >/etc/yum.repos.d/security.repo
}

cd "$repository"
if [[ -e /usr/bin/dnf ]]; then
  build /srv/lab/rpms "$@"
  for_dnf
else
  build /srv/lab/own "$@"
  for_apt
fi
