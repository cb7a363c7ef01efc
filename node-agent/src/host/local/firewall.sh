#!/bin/sh
# Saves the kernel's packet filter, or puts back each table that differs from what was saved.
# The first argument is "save" or "restore", and the second is a directory. A restore prints each table that it changes.
# The rules of kube-proxy and of network plugins change all the time, and are no reason to restore a table.
set -eu
umask 077
saved=$2

has() { command -v "$1" >/dev/null; }

# Writes one file for each table into the directory $1.
dump() {
  rm -rf "$1"
  mkdir -p "$1"
  for tool in iptables ip6tables; do
    has "$tool-save" || continue
    "$tool-save" 2>/dev/null | awk -v prefix="$1/$tool " '
      /^\*/ { file = ($0 ~ /^\*(filter|mangle|raw)$/) ? prefix substr($0, 2) : "" }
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

# Prints the lines of a table that count as a difference.
own_rules() {
  grep -svE 'KUBE-|cali[-:]|CILIUM|CNI-|FLANNEL|^:[A-Z]+ ACCEPT |^\*|^COMMIT$' "$1" || true
}

restore() {
  file="$saved/$1"
  tool=${1%% *}
  table=${1#* }
  if [ "$tool" = nft ]; then
    { echo "add table $table; delete table $table"; cat "$file" 2>/dev/null || true; } | nft --file -
  elif [ -e "$file" ]; then
    "$tool-restore" --wait <"$file"
  else
    { echo "*$table"; sed -nE 's/^(:[A-Z]+) (ACCEPT|DROP) .*/\1 ACCEPT [0:0]/p' "$saved.now/$1"; echo COMMIT; } |
      "$tool-restore" --wait
  fi
}

if [ "$1" = save ]; then
  rm -rf "$saved"
  dump "$saved.now"
  mv "$saved.now" "$saved"
elif [ -d "$saved" ]; then
  dump "$saved.now"
  find "$saved" "$saved.now" -type f | sed 's,.*/,,' | sort -u | while read -r table; do
    if [ "$(own_rules "$saved/$table")" != "$(own_rules "$saved.now/$table")" ] && restore "$table" 2>/dev/null; then
      echo "$table"
    fi
  done
  rm -rf "$saved.now"
fi
