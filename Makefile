PREFIX  ?= /usr/local
VERSION ?= $(shell git describe --tags --match 'v[0-9]*' 2>/dev/null | sed 's/^v//; s/-/+/; s/-/./' | grep . || echo 0.1.0)
ARCHES  ?= amd64 arm64

FUZZ_TIME     ?= 30s
SOAK_DURATION ?= 3m
BENCH_APPS    ?= 300 3000 10000
BENCH_FLAGS   ?= --map-paths

GOLANGCI_LINT_VERSION := v2.15.0
TRAEFIK_VERSION       := 2.11.2

CACHE         := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/marathon-lb
GOLANGCI_LINT := $(CACHE)/golangci-lint-$(GOLANGCI_LINT_VERSION)/golangci-lint
TRAEFIK       := $(CACHE)/traefik-$(TRAEFIK_VERSION)/bin/traefik
BUILD         := CGO_ENABLED=0 go build -trimpath -ldflags '-s -w -X main.version=$(VERSION)'

export PATH := $(CURDIR)/.tools/bin:$(PATH):/usr/local/sbin:/usr/sbin

.PHONY: build demo test test-unit test-dist lint fuzz soak bench bench-kube released-api golden docs install dist clean haproxy FORCE

build: .bin/marathon-lb .bin/marathon-sim .bin/kube-sync

.bin/%: FORCE
	$(BUILD) -o $@ ./cmd/$*

haproxy:
	@.ci/need haproxy

demo: haproxy .bin/marathon-lb
	@$(BUILD) -o .bin/demo ./internal/dev/demo
	@exec .bin/demo

# Most end-to-end tests wait on a condition, so many more than one a core can run at once.
# Go cannot cache their results, since they build the binaries themselves.
test:
	@.ci/need haproxy gcc curl openssl ip=iproute2
	@.ci/need chromium zsh fish groff=groff-base || [ "$$CI" != true ] # their tests skip
	@/usr/bin/python3 -c "import jinja2" 2>/dev/null || .ci/need python3-jinja2 || [ "$$CI" != true ]
	@.ci/install-tools
	go test -race -count 1 -p 2 -parallel 8 -timeout 45m ./...

# These packages build the binaries and run them.
END_TO_END := /internal/(dev/(e2e|kubee2e|demo|bench)|dist)$$

test-unit: haproxy
	go test -parallel 8 $$(go list ./... | grep -Ev '$(END_TO_END)')

test-dist: haproxy dist
	TEST_DIST=$(CURDIR)/dist go test -count 1 ./internal/dist

lint: $(GOLANGCI_LINT)
	go vet ./...
	go run ./internal/dev/apicheck
	$(GOLANGCI_LINT) run ./...

$(GOLANGCI_LINT):
	GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)

fuzz:
	@grep -ro --include '*_test.go' '^func Fuzz[A-Za-z0-9_]*' . | while IFS=': ' read -r file _ name; do \
		echo "$$name in $${file%/*}"; \
		go test -run '^$$' -fuzz "^$$name$$" -fuzztime $(FUZZ_TIME) "$${file%/*}" || exit 1; \
	done

soak: haproxy
	SOAK_DURATION=$(SOAK_DURATION) go test -count 1 -v -timeout 0 -run '^TestSoak$$' ./internal/dev/e2e

bench: haproxy $(TRAEFIK) .bin/marathon-lb
	@TEST_TRAEFIK=$(TRAEFIK) BENCH_BINARY=$(CURDIR)/.bin/marathon-lb BENCH_TABLE=$(CURDIR)/.bin/bench.md \
		BENCH_APPS='$(BENCH_APPS)' BENCH_FLAGS='$(BENCH_FLAGS)' \
		go test -run '^$$' -bench . -benchtime 1x -timeout 1h ./internal/dev/bench >&2
	@cat .bin/bench.md

bench-kube: haproxy .bin/kube-sync
	@.ci/install-tools
	BENCH_KUBE_SYNC=$(CURDIR)/.bin/kube-sync go test -run '^$$' -bench PodToTraffic -benchtime 100x ./internal/dev/kubee2e

$(TRAEFIK):
	micromamba create -q -y -p $(CACHE)/traefik-$(TRAEFIK_VERSION) -c conda-forge traefik=$(TRAEFIK_VERSION)

# Run this on the commit that is released.
released-api:
	go run ./internal/dev/apicheck -write

golden:
	UPDATE_GOLDEN=1 go test ./haproxy ./internal/cli

docs:
	UPDATE_GOLDEN=1 go test ./internal/cli

install: .bin/marathon-lb .bin/kube-sync
	internal/dist/install .bin .bin/marathon-lb "$(DESTDIR)$(PREFIX)"

dist: .bin/marathon-lb
	@.ci/need dpkg-deb=dpkg
	rm -rf dist
	for arch in $(ARCHES); do \
		GOOS=linux GOARCH=$$arch $(BUILD) -o .bin/$$arch/ ./cmd/marathon-lb ./cmd/kube-sync && \
		internal/dist/package $(VERSION) $$arch .bin/$$arch .bin/marathon-lb dist || exit 1; \
	done
	cd dist && sha256sum *.tar.gz *.deb >SHA256SUMS

clean:
	rm -rf .bin .tools dist
