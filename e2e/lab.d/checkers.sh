# shellcheck shell=bash
# Other projects' programs that judge our scripts, chart, workflows, metrics and Argo CD health check.

LINTER_PACKAGES=(shellcheck=0.11 kubernetes-helm=4 actionlint=1)
# Argo CD embeds Lua 5.1.
LUA_PACKAGE=lua=5.1

# Needs no root, and none of the lab's other parts.
install_linters() {
  (
    lock install-linters
    build_part linters "${LINTER_PACKAGES[*]}"
  )
}

build_linters() { conda_install "$1" "${LINTER_PACKAGES[@]}"; }

build_lua() { conda_install "$1" "$LUA_PACKAGE"; }

build_prometheus() { extract_programs "$1" prometheus,promtool prometheus promtool; }

# tool_path NAME
tool_path() {
  local dir
  for dir in "$CACHE/prometheus" "$CACHE/lua/bin" "$BIN" "$LINTERS"; do
    if [[ -f $dir/$1 ]]; then echo "$dir/$1" && return; fi
  done
  die "the lab has no program '$1'; run 'e2e/lab install'"
}
