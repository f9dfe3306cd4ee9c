CACHE := $(or $(NOMADPAAS_CACHE),$(or $(XDG_CACHE_HOME),$(HOME)/.cache)/nomadpaas)
export PATH := $(PATH):$(CACHE)/tools/bin

INSTALL := tests/setup/install
TARGET := $(or $(CARGO_TARGET_DIR),target)
NPM := npm --prefix hub/ui --silent
PROGRAMS := nomadpaas nomadpaas-hub nomadpaas-agent
CLUSTER_TOOLS := nomad consul traefik
CONTAINER_TOOLS := dockerd cni-plugins iptables ip busybox-static
SCRIPTS := .ci/run $(INSTALL) packaging/build $(shell find packaging tests -name '*.sh')

.PHONY: bench dashboard demo fixtures package simulate test test-install test-upgrade

# A hub that is built after this has the dashboard.
dashboard:
	$(INSTALL) node npm
	[ hub/ui/node_modules/.package-lock.json -nt hub/ui/package-lock.json ] || npm --prefix hub/ui ci
	$(NPM) run build

# Without root, or without the container tools, the demo runs plain processes instead.
demo:
	$(INSTALL) $(CLUSTER_TOOLS)
	@[ "$$(id -u)" != 0 ] || $(INSTALL) $(CONTAINER_TOOLS) || echo 'Going on without containers.'
	@$(MAKE) --no-print-directory dashboard || echo 'Going on without the dashboard.'
	cargo build --workspace --locked
	@exec cargo run --quiet --bin nomadpaas-demo

# The end-to-end tests run the product's binaries, which nextest alone would not build.
test: dashboard
	$(INSTALL) shellcheck cargo-nextest zip unzip caddy vault pebble nft $(CLUSTER_TOOLS) $(CONTAINER_TOOLS)
	$(INSTALL) cargo-deny chromium etcd postgresql prometheus promtool schemathesis git ssh sshd
	$(INSTALL) postgresql-tree redis-server tofu libfaketime
	$(INSTALL) actionlint rpmbuild systemd-root
	cargo fmt --all --check
	actionlint .github/workflows/*.yml
	shellcheck --external-sources --source-path=SCRIPTDIR $(SCRIPTS)
	cargo fetch --locked
	cargo deny --frozen check licenses bans sources
	cargo clippy --workspace --all-targets --locked -- -D warnings
	cargo build --workspace --all-targets --locked
	$(TARGET)/debug/nomadpaas-hub openapi | $(NPM) run types
	$(NPM) run check
	cargo test --workspace --doc --locked
	cargo nextest run --workspace --locked

# FLAGS go to `cargo install`, such as FLAGS=--debug.
test-install:
	$(INSTALL) cargo-nextest $(CLUSTER_TOOLS) $(CONTAINER_TOOLS)
	tests/cargo-install.sh $(FLAGS)

# Runs apps on the last release, and upgrades it under load.
RELEASED := $(abspath $(TARGET))/release-1f6c103
test-upgrade: $(RELEASED)/target/debug/nomadpaas-hub
	$(INSTALL) cargo-nextest redis-server $(CLUSTER_TOOLS) $(CONTAINER_TOOLS)
	cargo build --workspace --all-targets --locked
	NOMADPAAS_BINARIES=$(<D) cargo nextest run --workspace --locked --run-ignored only upgrades::live

# In a target folder of its own, since cargo would take one commit's crates for the other's.
$(abspath $(TARGET))/release-%/target/debug/nomadpaas-hub:
	mkdir -p $(@D)
	git archive $* | tar -x -C $(@D)/../..
	cd $(@D)/../.. && cargo build --target-dir target --workspace --locked $(PROGRAMS:%=--bin %)

# FORMATS chooses among deb, rpm and tar.
FORMATS := deb rpm tar
package: dashboard
	$(INSTALL) $(if $(filter deb,$(FORMATS)),dpkg-deb) $(if $(filter rpm,$(FORMATS)),rpmbuild)
	cargo build --workspace --release --locked $(PROGRAMS:%=--bin %)
	rm -rf $(TARGET)/packages
	packaging/build $(TARGET)/release $(TARGET)/packages $(FORMATS)

# What this release stores and sends, for every later one to be tested against.
fixtures:
	$(INSTALL) cargo-nextest etcd git $(CLUSTER_TOOLS) $(CONTAINER_TOOLS)
	cargo build --workspace --all-targets --locked
	NOMADPAAS_FIXTURES=$(CURDIR)/tests/fixtures cargo nextest run --workspace --locked upgrades::record

# SCENARIOS chooses among the benchmarks, such as SCENARIOS='edge fanout-500' or SCENARIOS=fleet.
bench:
	$(INSTALL) $(CLUSTER_TOOLS) $(CONTAINER_TOOLS)
	cargo build --workspace --release --locked
	@exec cargo run --quiet --release --bin nomadpaas-bench -- $(SCENARIOS)

# SEEDS is a count, or FIRST..END.
simulate:
	SEEDS=$(or $(SEEDS),100000) cargo test --workspace --profile quick --locked --test simulation -- --nocapture
