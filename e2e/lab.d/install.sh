# shellcheck shell=bash
# Fetches and builds the lab's parts, once.

# COMMAND=the Debian package that has it.
TOOLS=(mmdebstrap=mmdebstrap systemd-nspawn=systemd-container ip=iproute2 openssl=openssl
  pgrep=procps nsenter=util-linux chattr=e2fsprogs buildah=buildah git=git)
# The real readers and packers, which the tests compare our results with, and what a release takes.
TEST_TOOLS=(python3=python3 unzip=unzip zip=zip xz=xz-utils zstd=zstd bzip2=bzip2 podman=podman jq=jq)
CONDA_PACKAGES=(kubernetes-{server,node,client}"=$KUBERNETES" "kubernetes-helm=$HELM")
ROOT_PACKAGES=(systemd systemd-sysv dbus procps iproute2 iptables containerd runc
  containernetworking-plugins busybox-static curl acl attr e2fsprogs util-linux apt-utils
  libnss-extrausers inotify-tools strace)
REPOSITORY_PACKAGES=(haproxy needrestart)
RHEL_PACKAGES=(dnf dnf-plugins-core rpm createrepo-c file)
# For the examples and tests. A host sees them after `lab-extras`.
EXTRA_PACKAGES=(bzip2 ca-certificates chrony cryptsetup dmsetup fdisk gpg gpg-agent grub2-common kmod
  nfs-common nftables open-iscsi openssh-server postgresql sudo systemd-boot systemd-zram-generator xz-utils zip zstd)
DEBIAN_KEYRING=/usr/share/keyrings/debian-archive-keyring.gpg

install_cluster() {
  local debian="${ROOT_PACKAGES[*]} + ${REPOSITORY_PACKAGES[*]} + ${RHEL_PACKAGES[*]}"
  (
    lock install
    install_tools "${TOOLS[@]}"
    build_part "$KUBERNETES_PART" "${CONDA_PACKAGES[*]}" build_kubernetes
    build_part etcd trixie
    build_part debian "$debian $(cat "$LAB.d/recipes/debian-root" "$FILES/base/etc/apt/sources.list" | cksum)"
    build_part extras "${EXTRA_PACKAGES[*]} $(cat "$CACHE/debian.done" "$LAB.d/recipes/extras" | cksum)"
    build_part images "$(cksum <"$LAB.d/recipes/busybox.Dockerfile")"
  )
}

install_missing() {
  install_cluster
  (
    lock install
    install_tools "${TEST_TOOLS[@]}"
    install_linters
    build_part lua "$LUA_PACKAGE"
    build_part prometheus trixie
    build_part registry trixie
    build_part rhel "$(cat "$CACHE/debian.done" "$LAB.d"/recipes/rhel-* | cksum)"
  )
}

# install_tools COMMAND=PACKAGE...: a file will do for a command.
install_tools() {
  local tool missing=()
  for tool in "$@"; do have "${tool%=*}" || [[ -f ${tool%=*} ]] || missing+=("${tool#*=}"); done
  [[ -f $DEBIAN_KEYRING ]] || missing+=(debian-archive-keyring)
  ((${#missing[@]})) || return 0
  have apt-get || die "install these (named as in Debian), then try again: ${missing[*]}"
  say "installing ${missing[*]}"
  # One unreachable source fails the update, though the others are enough.
  quietly apt-get update || true
  DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends "${missing[@]}" \
    >"$CACHE/tools.log" 2>&1 </dev/null || die_with_log "$CACHE/tools.log" "could not install ${missing[*]}"
}

# build_part NAME RECIPE [FUNCTION]: the stamp is written last, so an interrupted build starts again.
build_part() {
  local dir=$CACHE/$1 status
  [[ -d $dir && -f $dir.done && $(<"$dir.done") == "$2" ]] && return
  if [[ -d $dir && -f $dir.done ]] && is_in_use "$1"; then
    die "the lab's $1 part is out of date but in use; run 'e2e/lab down' first"
  fi
  say "building $1 (once)"
  rm -f "$dir.done"
  remove_tree "$dir"
  # Testing the subshell directly would turn errexit off inside it.
  set +e
  (set -e; "${3:-build_$1}" "$dir") >"$dir.log" 2>&1 </dev/null
  status=$?
  set -e
  ((status == 0)) || die_with_log "$dir.log" "could not build $1"
  echo "$2" >"$dir.done"
}

# is_in_use PART: an emulated machine has a copy of its disk, and a flavour's root serves only that flavour.
is_in_use() {
  case $1 in
    vm | vm-node | selinux | arm64 | cross) false ;;
    testing) is_in_use uutils || is_in_use dnf5 ;;
    uutils | dnf5 | peers) quietly compgen -G "$MACHINES/*/$1" ;;
    *) [[ -n $(list_machines) ]] ;;
  esac
}

# conda_install DIR PACKAGE...
conda_install() {
  have micromamba || die "${*:2} must be installed with micromamba, which is not on" \
    "$(id -un)'s PATH; get it from https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html"
  micromamba create --yes --prefix "$1" --override-channels --channel conda-forge "${@:2}"
}

build_kubernetes() { conda_install "$1" "${CONDA_PACKAGES[@]}"; }

# Debian 13 has etcd 3.5. With the 3.4 of Debian 12, watches with bookmarks fail.
build_etcd() { extract_programs "$1" etcd-server etcd; }

# extract_programs DIR PACKAGES PROGRAM...: from Debian 13. Installing them would start their services.
extract_programs() {
  local program
  mkdir "$1"
  unshare --mount mmdebstrap --variant=extract --include="$2" trixie "$1/root"
  for program in "${@:3}"; do mv "$1/root/usr/bin/$program" "$1/"; done
  remove_tree "$1/root"
}

build_debian() {
  REPOSITORY="${REPOSITORY_PACKAGES[*]}" RHEL="${RHEL_PACKAGES[*]}" bootstrap "$1" bookworm "${ROOT_PACKAGES[*]}"
}

# bootstrap DIR SUITE PACKAGES [MMDEBSTRAP OPTIONS]: makes DIR/root.
bootstrap() {
  mkdir "$1"
  # The mount namespace takes mmdebstrap's mounts with it if the build is killed.
  BASE=$FILES/base RECIPE=$LAB.d/recipes/debian-root unshare --mount mmdebstrap --variant=apt \
    --dpkgopt=force-unsafe-io --include="$3" "${@:4}" \
    --customize-hook="\"\$RECIPE\" \"\$1\"" --skip=cleanup/apt/lists "$2" "$1/root"
  rm -f "$1/root/usr/sbin/policy-rc.d"
}

build_extras() { KEEP_INDEX=1 download_debs "$1" "${EXTRA_PACKAGES[*]}"; }

# download_debs DIR PACKAGES: makes DIR/debs, a repository for the Debian 12 root.
download_debs() {
  mkdir "$1"
  PACKAGES=$2 ROOT=$CACHE/debian/root RECIPE=$LAB.d/recipes/extras TARGET=$1 \
    unshare --mount mmdebstrap --variant=extract --include=hostname \
    --extract-hook="\"\$RECIPE\" \"\$TARGET\"" bookworm "$1/root"
  remove_tree "$1/root"
}

# build_rhel DIR [BASE]
build_rhel() {
  mkdir -p "$1"/{layer,work,merged}
  unshare --mount --net --pid --fork --kill-child "$LAB" internal fill-rhel-layer "$1" "${2:-debian}"
}

fill_rhel_layer() {
  cd "$1" || exit
  mount -t overlay overlay -o "lowerdir=../$2/root,upperdir=layer,workdir=work,index=off,metacopy=off" merged
  mount -t proc proc merged/proc
  mount -t tmpfs tmpfs merged/tmp
  cp "$LAB.d"/recipes/rhel-* "../$2"/rhel-debs/*.deb merged/tmp/
  chroot merged env -i PATH=/usr/sbin:/usr/bin:/sbin:/bin HOME=/root /tmp/rhel-layer
}

build_images() {
  local buildah=(buildah --root "$1/storage" --runroot "$1/state" --storage-driver vfs)
  mkdir -p "$1/context/bin" "$1/context/tmp"
  chmod 1777 "$1/context/tmp"
  cp "$CACHE/debian/root/bin/busybox" "$1/context/bin/"
  "$1/context/bin/busybox" --list | grep -vx busybox | xargs -I{} ln -s busybox "$1/context/bin/{}"
  "${buildah[@]}" bud --file "$LAB.d/recipes/busybox.Dockerfile" --tag busybox "$1/context"
  "${buildah[@]}" push busybox "docker-archive:$1/busybox.tar:lab.invalid/busybox:1"
  rm -rf "$1"/{storage,state,context}
}
