GOLANGCI_VERSION := v2.15.0
GOLANGCI := $(CURDIR)/bin/golangci-lint-$(GOLANGCI_VERSION)
MODULES := $(dir $(shell git ls-files '*go.mod'))

.PHONY: demo test lint

demo:
	go run ./cmd/cocotop demo

test:
	go test -race ./...

lint: $(GOLANGCI)
	@unformatted=$$(gofmt -l .); test -z "$$unformatted" || { echo "run gofmt on: $$unformatted"; exit 1; }
	@set -e; for module in $(MODULES); do \
		(cd $$module && go mod tidy -diff && go vet ./... && $(GOLANGCI) run ./...); \
	done

# Installed beside the module, so that its dependencies stay out of go.mod.
$(GOLANGCI):
	GOBIN=$(CURDIR)/bin go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_VERSION)
	mv bin/golangci-lint $@

# BENCH takes the program's flags, such as BENCH='-suites etcd -rows "one key"'.
.PHONY: bench
bench:
	go -C e2e/bench run . $(BENCH)
