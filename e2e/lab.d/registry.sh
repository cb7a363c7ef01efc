# shellcheck shell=bash
# A registry for images and charts. It has the API server's address and certificate, which the nodes trust.

REGISTRY=$API_ADDRESS:5000

build_registry() { extract_programs "$1" docker-registry docker-registry; }

registry_up() {
  install_missing
  lock cluster
  require_cluster
  stop_daemon "$CLUSTER/registry"
  remove_tree "$CLUSTER/registry.data"
  rm -f "$CLUSTER/registry.log"
  cat >"$CLUSTER/registry.yaml" <<END
version: 0.1
storage:
  filesystem: {rootdirectory: $CLUSTER/registry.data}
http:
  addr: $REGISTRY
  tls: {certificate: api.crt, key: api.key}
END
  start_component registry "$CACHE/registry/docker-registry" serve registry.yaml
  retry 30 grep -qs 'listening on' "$CLUSTER/registry.log" || die_with_log "$CLUSTER/registry.log" "the registry did not start"
  echo "$REGISTRY"
}
