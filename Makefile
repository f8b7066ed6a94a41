# Real servers, the oracle of the tests. RDBTOOL_SERVERS names another folder for them.
SERVERS := redis-6.2.6 redis-7.2.11 redis-7.4.7 redis-8.8.0 valkey-9.1.0
SERVER_DIR := $(abspath $(or $(RDBTOOL_SERVERS),.servers))

LINT_VERSION := 2.12.2
LINTER ?= .tools/lint-$(LINT_VERSION)/bin/golangci-lint
# The linter caches findings under a file's contents but with its full path. Given those of a checkout
# that is gone, it cannot read their nolint comments, and fails.
export GOLANGCI_LINT_CACHE := $(CURDIR)/.tools/cache$(CURDIR)

# $(call install,FOLDER,PACKAGE=VERSION)
install = micromamba create --yes --quiet --prefix "$(abspath $1)" --override-channels --channel conda-forge $2

# As in the released binary. With one setting for all targets, they share their compiled packages.
export CGO_ENABLED := 0
BUILD_FLAGS := -trimpath -gcflags=all=-dwarf=false
export GOFLAGS := $(filter-out $(BUILD_FLAGS),$(shell go env GOFLAGS)) $(BUILD_FLAGS)

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
PACKAGES ?= ./...
FUZZTIME ?= 1m

.PHONY: build test race poison noasm fuzz demo servers linter lint golden fixtures bench pictures dist

# The compiler is quicker if it collects less garbage.
build:
	GOGC=400 go build -ldflags "-s -w" -o bin/rdbtool ./cmd/rdbtool

# Tests that need a server are skipped until "make servers" has run. The last lines count them.
# Many wait for a server, so more run at once than there are cores.
test:
	@go build -o bin/testsummary ./internal/dev/testsummary
	bin/testsummary -parallel 6 $(TESTFLAGS) $(PACKAGES)

race:
	CGO_ENABLED=1 go test -race -timeout 60m $(TESTFLAGS) $(PACKAGES)

# Overwrites lent buffers when they expire, so that code which keeps one fails.
poison:
	go test -tags poison $(TESTFLAGS) $(PACKAGES)

noasm:
	go test -tags purego $(TESTFLAGS) $(PACKAGES)

fuzz:
	@set -e; for package in $$(go list $(PACKAGES)); do \
		for target in $$(go test -list '^Fuzz' $$package | grep '^Fuzz'); do \
			echo "== $$package $$target"; \
			go test -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) $(TESTFLAGS) $$package; \
		done; \
	done

demo: build
	@rm -rf .demo && mkdir .demo
	@printf '\n# Someone ran FLUSHALL on a small shop. This is its AOF:\n'
	bin/rdbtool inspect testdata/demo
	@printf '\n# Undo the flush, and keep what was written after it:\n'
	bin/rdbtool aof repair testdata/demo --undo-flush -o .demo/rescued
	@printf '\n# The keys are back:\n'
	bin/rdbtool dump .demo/rescued

# The folder redis-8.8.0 holds the package redis-server=8.8.0.
servers: $(SERVERS:%=$(SERVER_DIR)/%/bin/redis-server) $(SERVER_DIR)/duckdb/bin/duckdb $(SERVER_DIR)/minio/bin/minio $(SERVER_DIR)/bullmq/package.json

# Real job queues judge a rescue. The other, RQ, is Debian's python3-rq.
$(SERVER_DIR)/bullmq/package.json: testdata/queues/package.json
	mkdir -p $(@D).new && cp $< $(@D).new
	npm install --prefix $(@D).new --ignore-scripts --no-audit --no-fund --silent
	rm -rf $(@D) && mv $(@D).new $(@D)

$(SERVER_DIR)/duckdb/bin/duckdb:
	$(call install,$(SERVER_DIR)/duckdb,duckdb-cli)

$(SERVER_DIR)/minio/bin/minio:
	$(call install,$(SERVER_DIR)/minio,minio-server)

$(SERVER_DIR)/%/bin/redis-server:
	$(call install,$(SERVER_DIR)/$*,$(subst -,-server=,$*))

.tools/lint-%/bin/golangci-lint:
	$(call install,.tools/lint-$*,golangci-lint=$*)

linter: $(LINTER)

lint: linter
	@unformatted=$$(gofmt -l $$(go list -f '{{.Dir}}' ./...)) && test -z "$$unformatted" || \
		{ echo "gofmt would change: $$unformatted"; exit 1; }
	go vet ./...
	go build -o .tools/crossvet ./internal/dev/crossvet
	GOOS=darwin GOARCH=arm64 .tools/crossvet ./...
	GOOS=windows .tools/crossvet ./...
	$(LINTER) run ./...

# Stores what the commands print now as what they should print. Read the diff.
golden:
	go test ./cmd/rdbtool -run '^TestGolden$$' -update

fixtures: servers
	go run ./internal/dev/fixtures/generate
	$(MAKE) golden

# For example: make bench BENCHFLAGS='-scale 0.1 -jobs check'
bench: build servers
	go run ./internal/dev/bench $(or $(BENCHFLAGS),-every-set)
	$(if $(BENCHFLAGS),,go test ./aof -run '^$$' -bench StoreAppend)

# Needs tmux and Chromium.
pictures: build
	go run ./internal/dev/pictures

dist:
	rm -rf dist
	go run ./internal/dev/dist -version $(VERSION)
