#!/bin/sh
# Saves the kernel's network state, or puts back each part that differs from what was saved. The parts are the tables
# of the packet filter, the links that are up, their static addresses, the routes and the net.* sysctls.
# The first argument is "save" or "restore", and the second is a directory. A restore prints each part that it changes.
# What kube-proxy and the network plugins make changes all the time, and is no reason to restore anything.
set -eu
umask 077
saved=$2
POD_DEVICES='veth|cali|lxc|cilium|cni|flannel|vxlan|tunl|eni|azv|gke|kube-|nodelocaldns|docker|weave|antrea|ovn|ovs|genev'

has() { command -v "$1" >/dev/null; }

dump_filter() {
  for tool in iptables ip6tables; do
    has "$tool-save" || continue
    "$tool-save" 2>/dev/null | awk -v prefix="$1/$tool " '
      /^\*/ { file = prefix substr($0, 2) }
      /^:/ { $3 = "[0:0]" }
      file && !/^#/ { print > file }'
  done
  has nft || return 0
  nft list tables | while read -r _ family name; do
    case $name in kube-proxy | calico* | cilium* | */*) continue ;; esac
    file="$1/nft $family $name"
    nft --stateless list table "$family" "$name" >"$file" 2>/dev/null || continue
    # nft can't write back all that iptables has put in its tables.
    case "$family $name" in ip\ * | ip6\ *)
      if grep -qE 'chain (INPUT|OUTPUT|FORWARD|PREROUTING|POSTROUTING|KUBE-.*) \{' "$file"; then rm "$file"; fi ;;
    esac
  done
}

# The digits sort the parts, since a route needs its address, and an address its link.
dump_routing() {
  has ip || return 0
  ip -oneline link show up | awk -F'[:@ ]+' '{ print $2 }' | grep -vE "^($POD_DEVICES)" >"$1/1 links" || true
  ip -oneline address show permanent scope global | awk '{ print $4, "dev", $2 }' |
    grep -vE "dev ($POD_DEVICES)" >"$1/2 addresses" || true
  for version in 4 6; do
    ip "-$version" -oneline route show table main | sed -E 's/ (linkdown|dead)//g; s/\\//g' |
      grep -vE "dev ($POD_DEVICES)|proto (kernel|ra|bird|bgp|zebra|[0-9]+)( |\$)" >"$1/3 IPv$version routes" || true
  done
}

# Writes one file for each part into the directory $1.
dump() {
  rm -rf "$1"
  mkdir -p "$1"
  dump_filter "$1"
  dump_routing "$1"
  find /proc/sys/net -regextype posix-extended -regex ".*/(conf|neigh)/($POD_DEVICES).*" -prune \
    -o -type f -perm -600 -exec grep -sH -m 1 . {} + >"$1/0 sysctls" || true
}

# Prints the lines of a part that count as a difference.
own_lines() {
  grep -svE 'KUBE-|cali[-:]|CILIUM|CNI-|FLANNEL|AWS-|^:[A-Z]+ ACCEPT |^\*|^COMMIT$' "$1" || true
}

# Prints the lines of the first file that the second lacks.
only_in() { grep -vxFf "$2" "$1" || true; }

# Fails if it has changed nothing.
restore() {
  old="$saved/$1" new="$saved.now/$1" tool=${1%% *} name=${1#* }
  case $1 in
    *sysctls) only_in "$old" "$new" | while IFS=: read -r path value; do echo "$value" >"$path" && echo set; done | grep set ;;
    *links) only_in "$old" "$new" | sed 's/.*/link set & up/' | ip -force -batch - ;;
    *addresses) only_in "$old" "$new" | sed 's/^/address add /' | ip -force -batch - ;;
    *routes)
      { only_in "$new" "$old" | sed 's/^/route delete /'; only_in "$old" "$new" | sed 's/^/route append /'; } |
        ip "-$(echo "$name" | tr -cd 46)" -force -batch - || true ;;
    nft*) { echo "add table $name; delete table $name"; cat "$old" || true; } | nft --file - ;;
    *)
      if [ -e "$old" ]; then
        "$tool-restore" --wait <"$old"
      else
        { echo "*$name"; sed -nE 's/^(:[A-Z]+) (ACCEPT|DROP) .*/\1 ACCEPT [0:0]/p' "$new"; echo COMMIT; } | "$tool-restore" --wait
      fi ;;
  esac
}

if [ "$1" = save ]; then
  rm -rf "$saved"
  dump "$saved.now"
  mv "$saved.now" "$saved"
elif [ -d "$saved" ]; then
  dump "$saved.now"
  find "$saved" "$saved.now" -type f | sed 's,.*/,,' | sort -u | while read -r part; do
    if [ "$(own_lines "$saved/$part")" != "$(own_lines "$saved.now/$part")" ] && restore "$part" >/dev/null 2>&1; then
      echo "${part#[0-9] }"
    fi
  done
  rm -rf "$saved.now"
fi
