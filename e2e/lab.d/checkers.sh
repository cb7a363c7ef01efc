# shellcheck shell=bash
# Other projects' programs that judge our metrics, Argo CD health check and workflows.

# Argo CD embeds Lua 5.1.
CHECKER_PACKAGES=(lua=5.1 actionlint=1)

build_checkers() {
  micromamba create --yes --prefix "$1" --override-channels --channel conda-forge "${CHECKER_PACKAGES[@]}"
}

# Unpacked rather than installed, which would start a service.
build_prometheus() {
  mkdir "$1"
  unshare --mount mmdebstrap --variant=extract --include=prometheus,promtool trixie "$1/root"
  mv "$1"/root/usr/bin/{prometheus,promtool} "$1/"
  remove_tree "$1/root"
}

# tool_path NAME
tool_path() {
  local dir
  for dir in "$CACHE/prometheus" "$CACHE/checkers/bin" "$BIN"; do
    if [[ -f $dir/$1 ]]; then echo "$dir/$1" && return; fi
  done
  die "the lab has no program '$1'; run 'e2e/lab install'"
}
