# shellcheck shell=bash
# Each boot of a machine gets new cgroups, listed in the machine's `cgroups` file.

CGROUP_FS=/sys/fs/cgroup

# join_cgroups DIR: moves this process, and tells systemd-nspawn which version to give the machine.
join_cgroups() {
  local name=hostconfig-lab.${1##*/}.$$
  export SYSTEMD_NSPAWN_UNIFIED_HIERARCHY=1
  if [[ -f $CGROUP_FS/cgroup.controllers ]]; then
    delegate_controllers
    join_cgroup "$1" "$CGROUP_FS/$name"
  elif [[ $(<"$1/kind") == host && -f $CGROUP_FS/unified/cgroup.controllers ]]; then
    # Only kubelet needs controllers, and systemd tracks processes better on v2.
    join_cgroup "$1" "$CGROUP_FS/unified/$name"
    mount --bind "$CGROUP_FS/unified" "$CGROUP_FS"
  else
    SYSTEMD_NSPAWN_UNIFIED_HIERARCHY=0
    join_v1_cgroups "$1" "$name"
  fi
}

delegate_controllers() {
  local controller
  for controller in $(<"$CGROUP_FS/cgroup.controllers"); do
    case $controller in cpu | cpuset | io | memory | pids)
      echo "+$controller" >"$CGROUP_FS/cgroup.subtree_control" || say "no $controller controller" ;;
    esac
  done
}

# A child of the caller's own cgroup in each hierarchy, so that the caller's limits still hold.
join_v1_cgroups() {
  local line controllers path tree
  for line in $(</proc/self/cgroup); do
    IFS=: read -r _ controllers path <<<"$line"
    tree=${controllers#name=}
    tree=$CGROUP_FS/${tree:-unified}
    [[ ! -d $tree$path ]] || join_cgroup "$1" "$tree${path%/}/$2"
  done
}

# join_cgroup DIR CGROUP
join_cgroup() {
  local key
  echo "$2" >>"$1/cgroups"
  mkdir -p "$2"
  if [[ -f $2/tasks && -f $2/cpuset.cpus ]]; then
    for key in cpus mems; do echo "$(<"$2/../cpuset.$key")" >"$2/cpuset.$key"; done
  fi
  echo $$ >"$2/cgroup.procs"
}

# remove_cgroups DIR: ends whatever still runs in the machine.
remove_cgroups() {
  local group
  [[ -f $1/cgroups ]] || return 0
  while read -r group; do
    [[ ${group##*/} == hostconfig-lab.* ]] || continue
    retry 60 remove_cgroup "$group" || die "processes in $group do not end"
  done <"$1/cgroups"
  rm -f "$1/cgroups"
}

remove_cgroup() {
  local pid
  quietly find "$1" -depth -type d -delete
  [[ -d $1 ]] || return 0
  while read -r pid; do
    ((pid == 0)) || quietly kill -KILL "$pid"
  done < <(find "$1" -name cgroup.procs -exec cat {} + 2>/dev/null)
  return 1
}
