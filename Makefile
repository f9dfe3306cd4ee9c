CACHE := $(or $(NOMADPAAS_CACHE),$(or $(XDG_CACHE_HOME),$(HOME)/.cache)/nomadpaas)
export PATH := $(PATH):$(CACHE)/tools/bin

INSTALL := tests/setup/install
TARGET := $(or $(CARGO_TARGET_DIR),target)
NPM := npm --prefix hub/ui --silent
PROGRAMS := nomadpaas nomadpaas-hub nomadpaas-agent
CLUSTER_TOOLS := nomad consul traefik
CONTAINER_TOOLS := dockerd cni-plugins iptables ip busybox-static
SCRIPTS := .ci/run $(INSTALL) tests/setup/clean-env packaging/build $(shell find packaging tests -name '*.sh')
CHECK_TOOLS := cargo-nextest promtool zip unzip
# The tests that read the corpus are ignored, so that they show as skipped without it. The only other
# ignored test belongs to test-upgrade.
WITH_CORPUS := --run-ignored all -E 'not test(/^upgrades::live::/)'
NEXTEST := cargo nextest run --workspace --locked $(if $(NOMADPAAS_CORPUS),$(WITH_CORPUS))

.PHONY: bench check dashboard demo fixtures lint manual package reference simulate test test-install test-upgrade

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

# Needs no root. Of the simulation's seeds it runs only the first few.
check: lint
	$(INSTALL) $(CHECK_TOOLS)
	SEEDS=$(or $(SEEDS),25) $(NEXTEST) --profile check

# One run of all the tests, so that the quick ones use the CPU while the labs wait.
test: lint
	$(INSTALL) $(CHECK_TOOLS) caddy vault pebble nft $(CLUSTER_TOOLS) $(CONTAINER_TOOLS)
	$(INSTALL) cargo-deny chromium etcd postgresql prometheus schemathesis git ssh sshd
	$(INSTALL) postgresql-tree redis-server tofu libfaketime rpmbuild systemd-root
	cargo fetch --locked
	cargo deny --frozen check licenses bans sources
	$(NEXTEST)

# Format, lints, types, doc tests and the manual's links. It also builds the programs that the tests
# run, which nextest alone would not.
lint: dashboard manual
	$(INSTALL) actionlint shellcheck
	cargo fmt --all --check
	actionlint .github/workflows/*.yml
	shellcheck --external-sources --source-path=SCRIPTDIR $(SCRIPTS)
	cargo clippy --workspace --all-targets --locked -- -D warnings
	cargo build --workspace --all-targets --locked
	$(TARGET)/debug/nomadpaas-hub openapi | $(NPM) run types
	$(NPM) run check
	cargo test --workspace --doc --locked

# The manual as a static site, in the target folder. Links to other sites are not checked. mdBook
# renames README.md to index.html but not the links to it, so the site has that page under both names.
SITE := $(abspath $(TARGET))/manual
PAGES = $(filter-out SUMMARY.md,$(shell find docs -name '*.md' -printf '%P\n'))
CHECK_LINKS := lychee --offline --include-fragments --no-progress
manual:
	$(INSTALL) mdbook lychee
	@status=0; for page in $(PAGES); do \
	  grep -qF -e "]($$page)" -e "](./$$page)" docs/SUMMARY.md || \
	    { echo "docs/SUMMARY.md does not list $$page" >&2; status=1; }; \
	done; exit $$status
	$(CHECK_LINKS) README.md CONTRIBUTING.md CHANGELOG.md 'docs/**/*.md'
	mdbook build docs --dest-dir $(SITE)
	cp $(SITE)/index.html $(SITE)/README.html
	$(CHECK_LINKS) '$(SITE)/**/*.html'

# Rewrites the generated pages in docs/reference. The tests run one at a time, since the hub and the
# agent each write half of metrics.md.
reference:
	$(INSTALL) cargo-nextest
	UPDATE_EXPECT=1 cargo nextest run --workspace --locked --test-threads 1 reference_page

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
