# PROFILE=dev builds in seconds once `cargo build` has run; release is small and fast.
PROFILE ?= release
BINARIES ?= hostconfig-controller hostconfig-agent
# Host tests mostly wait, so more of them than cores can run at once.
HOST_TEST_THREADS ?= 4
# Host tests that `make test` leaves out: those that emulate for minutes, and those on Debian testing.
VM_HOST_TESTS := kernel:: in_a_virtual_machine a_power_cut_during
NEWER_HOST_TESTS := dnf5 platforms::ubuntu
# The tests that it leaves to test-long. Each is slow, repeats a scenario, or needs an earlier release.
LONG_HOST_TESTS := an_agent_that_has_hung crash::killed_at_any_point upgrade:: edits::large examples::postgresql \
	$(addprefix contract::,rhel_alike rhel::glob rhel::package_file rhel::kernel_argument)
LONG_CLUSTER_TESTS := upgrade::an_upgrade_in churn:: handover:: lifecycle::rolling sharing::three_configs agents:: hangs:: node_edits:: lab::the_next_test metrics::prometheus \
	manual::set_up:: a_rotated_secret a_packaged_chart a_standby_takes_over a_hundred_background \
	revert::renaming platforms::a_drain_ends pitfalls::a_mode_on pitfalls::units_are_found \
	sources::image:: rollouts::node_lists rollouts::order platforms::fargate \
	$(addprefix patching::,a_tick_that reboots_that a_bad_update_stops after_a_bad_round a_dnf_node) hooks::the_ceph_example \
	$(addprefix plugin::,install full_status:: one_off::reboot_shows audit::a_failing_assertion lint::every_way \
	  status::a_watch_waits plan::whole_sources plan::the_copies) \
	$(addprefix rollback::,good_changes $(addprefix bad_changes::,a_containerd_config a_package_upgrade a_kubelet_ a_script_that_cuts) \
	  $(addprefix defaults::,a_broken_containerd a_file_that a_firewall a_static_pod a_service_that a_missing_package a_good_change)) \
	$(addprefix rollouts::,chaos runtime:: pacing::a_rollout_waits drain::a_disruptive_script nodes::a_node_that_dies \
	  drain::a_node_whose_drain \
	  nodes::deleting_a_node reboot::a_node_that_is reboot::a_check_that reboot::a_reboot_waits)
# The commit that the upgrade test starts from.
RELEASE ?= 98cca96
# buildah, podman or docker.
BUILDER ?= $(notdir $(firstword $(foreach tool,buildah podman docker,$(shell command -v $(tool)))))
# Those of the image: amd64, arm64, or native for this machine's.
ARCHES ?= $(if $(filter dev,$(PROFILE)),native,amd64 arm64)
# For test-versions.
KUBERNETES ?= 1.30
HELM ?= 3

SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.NOTPARALLEL:
.PHONY: help install binaries image plugin publish plugin-archive release-files demo bench chaos fixtures earlier-release test lint lint-scripts check-links test-unit test-packaging test-host test-cluster test-long test-vm test-newer test-arm64 test-versions

LAB := e2e/lab
VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
TARGET_DIR := $(or $(CARGO_TARGET_DIR),target)
SCRIPTS = $(shell grep -rlE '^.!/bin/(ba)?sh' .ci e2e node-agent/src tools)
OUT ?= dist/bin
STRIP ?= strip

export RUSTC_WORKSPACE_WRAPPER := $(CURDIR)/tools/static-rustc
# With --package, dependencies would have other features each time, and be compiled again.
E2E := cargo test --locked --workspace --test

ifeq ($(PROFILE),dev)
BUILD = cargo build --locked --workspace $(addprefix --target ,$(TARGET)) $(addprefix --bin ,$(BINARIES))
BUILT := $(TARGET_DIR)/$(TARGET)/debug
else
# With an explicit target, the flag stays away from build scripts and macros.
TARGET ?= $(shell rustc --print host-tuple)
BUILD = RUSTFLAGS="$${RUSTFLAGS:-} -C target-feature=+crt-static" \
	cargo build --locked --profile $(PROFILE) --target $(TARGET) $(addprefix --package ,$(BINARIES))
BUILT = $(TARGET_DIR)/$(TARGET)/$(PROFILE)
endif

help: ## List the targets
	@sed -nE 's/^([a-z-]+):.*## (.*)/\1|\2/p' Makefile | awk -F'|' '{printf "make %-15s %s\n", $$1, $$2}'

install: ## Install what the lab is missing
	$(LAB) install

binaries: ## Build static binaries into dist/bin
	$(BUILD)
	@mkdir -p $(OUT)
	@for name in $(BINARIES); do \
	  new=$(OUT)/.$$name.$$$$; \
	  $(STRIP) -o $$new $(BUILT)/$$name; \
	  if readelf --dynamic $$new | grep NEEDED; then rm $$new; echo "$$name is not static" >&2; exit 1; fi; \
	  chmod 755 $$new; \
	  mv $$new $(OUT)/$$name; \
	done

image: ## Build hostconfig:dev for amd64 and arm64, or for ARCHES, and save it as dist/hostconfig.tar
	PROFILE='$(PROFILE)' BINARIES='$(BINARIES)' BUILDER='$(BUILDER)' tools/build-image $(ARCHES)

bench test-cluster test-vm: ARCHES = native

plugin: ## Build kubectl-hostconfig into target/debug
	cargo build --locked --workspace --bin kubectl-hostconfig

publish: ## Build the image, and push it and the chart to REGISTRY=HOST/PATH
	$(if $(REGISTRY),,$(error Name a registry that you can push to, as in: make publish REGISTRY=registry.example.com))
	PUSH='$(REGISTRY)/hostconfig:$(VERSION)' $(MAKE) image
	tools/release chart '$(REGISTRY)'

plugin-archive: ## Pack the plugin for this machine into dist/release
	PROFILE='$(PROFILE)' tools/release plugin

release-files: ## Add install.yaml, the krew manifest, an SBOM and checksums; it takes REGISTRY, and the release's URL
	tools/release files '$(REGISTRY)' '$(URL)'

demo: ## Put haproxy on three lab nodes, and leave the lab up
	@e2e/demo

bench: BINARIES += hostconfig-bench
bench: install image plugin ## Measure beside peers and floors, and take the lab down; BENCH=PART picks some
	trap '$(LAB) down' EXIT; $(LAB) down; dist/bin/hostconfig-bench $(BENCH)

chaos: ## The long chaos run: 200 faults on the cluster, then 200 kills and 40 power cuts; SEED=N varies it
	trap '$(LAB) down' EXIT; export RUST_TEST_NOCAPTURE=1; \
	FAULTS=200 $(MAKE) test-cluster TEST=chaos; $(LAB) down; \
	KILLS=200 POWER_CUTS=20 $(MAKE) test-host TEST='rollback::crash a_power_cut_during'

earlier-release: install
	$(LAB) release $(RELEASE)

fixtures: install ## Record what RELEASE=COMMIT stores and prints, for later builds to accept
	e2e/fixtures/record $(RELEASE)

# The cluster's tests take turns and mostly wait, so all else runs beside them. Packaging goes first,
# which lets them start before a long build takes cargo's lock.
test: export PROFILE = dev
test: ## Run what CI runs, and take the lab down; PROFILE=release tests optimised binaries
	$(LAB) install & installing=$$!; $(MAKE) binaries plugin; wait $$installing
	$(E2E) cluster --test packaging --no-run
	trap '$(LAB) down' EXIT; $(LAB) down; status=0; \
	nice $(MAKE) --keep-going test-packaging lint test-unit test-host \
	  TEST='$(addprefix --skip=,$(VM_HOST_TESTS) $(NEWER_HOST_TESTS) $(LONG_HOST_TESTS))' & others=$$!; \
	$(MAKE) test-cluster TEST='$(addprefix --skip=,$(LONG_CLUSTER_TESTS))' || status=$$?; \
	wait $$others; exit $$status

lint: lint-scripts ## rustfmt, clippy and lint-scripts; needs no root
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings

lint-scripts: ## shellcheck, helm lint and actionlint, which it fetches with micromamba
	linters=$$($(LAB) linters); PATH=$$linters:$$PATH; \
	shellcheck --external-sources --check-sourced $(SCRIPTS); \
	helm lint --strict charts/hostconfig; \
	actionlint .github/workflows/*.yaml

check-links: ## Fetch each link that leaves the repository; test-unit checks the others
	git grep -ohP '\]\(\Khttps?://[^)]+' -- '*.md' | sort -u | \
	  xargs -n1 curl --fail --silent --show-error --location --retry 2 --output /dev/null --write-out '%{http_code} %{url}\n'

test-unit: ## The tests that need no root and no lab, the check for import circles among them
	cargo test --locked --workspace --exclude hostconfig-e2e --exclude hostconfig-bench

test-packaging: install ## The chart, deploy/ and examples/gitops; UPDATE=1 rewrites deploy/
	$(E2E) packaging

test-host: install binaries ## The tests on standalone hosts; TEST=NAME picks some
	$(E2E) host -- --test-threads=$(HOST_TEST_THREADS) $(TEST)

test-cluster: install image ## The tests on the cluster, which stays up; TEST=NAME picks some
	$(E2E) cluster -- --test-threads=1 $(TEST)

test-long: earlier-release ## The slow and repeated tests that `make test` leaves out, and the upgrade tests
	HISTORIES=5 $(MAKE) test-unit
	$(MAKE) test-host TEST='$(LONG_HOST_TESTS)'
	$(MAKE) test-cluster TEST='$(LONG_CLUSTER_TESTS)'

test-vm: install image ## The tests on an emulated node, kernel and SELinux; TEST=NAME picks some
	$(E2E) vm -- --test-threads=1 $(TEST)
	$(if $(TEST),,$(MAKE) test-host TEST='$(VM_HOST_TESTS)')

test-newer: ## The host tests on Debian testing: dnf 5, uutils and needrestart
	$(MAKE) test-host TEST='$(NEWER_HOST_TESTS)'

test-arm64: install ## Build the image for both architectures, and run the arm64 agent under QEMU
	$(LAB) cross -- $(MAKE) image ARCHES='amd64 arm64'
	$(E2E) arm64

test-versions: ## Install, upgrade, roll out, drain and plan on KUBERNETES=1.30 with HELM=3; or TEST=NAME
	export LAB_KUBERNETES=$(KUBERNETES) LAB_HELM=$(HELM); trap '$(LAB) down cluster' EXIT; \
	$(MAKE) test-cluster TEST='$(or $(TEST),converge:: delivery::package platforms:: token::)'
