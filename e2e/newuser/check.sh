#!/usr/bin/env bash
# Uses the committed state of this checkout from outside, in the ways that the README gives.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/../.." && pwd)
commit=$(git -C "$checkout" rev-parse HEAD)
module=github.com/coco/coco
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

export GOPRIVATE=$module
export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0="url.file://$checkout.insteadOf" GIT_CONFIG_VALUE_0="https://$module"

echo "== A new module builds the README's example and tests it with etcdtest"
mkdir "$scratch/shop"
cp "$checkout"/e2e/newuser/*.go "$scratch/shop"
cd "$scratch/shop"
go mod init example.com/shop
go get "$module@$commit"
go mod tidy
go test ./...

echo "== go install"
GOBIN=$scratch/bin go install "$module/cmd/cocotop@$commit"
"$scratch/bin/cocotop" version

echo "== The SDK and the stores compile for Windows"
cd "$checkout"
GOOS=windows go build ./sdk/... ./etcdstore/... ./memstore/... ./redisstore/... ./config/...

echo "== make dist"
make dist VERSION=v0.0.0-check
cd dist
shasum -a 256 -c SHA256SUMS
test "$(wc -l <SHA256SUMS)" -eq 4
native=cocotop-v0.0.0-check-$(go env GOOS)-$(go env GOARCH)
tar -C "$scratch" -xzf "$native.tar.gz"
"$scratch/$native/cocotop" version | grep -F v0.0.0-check
"$scratch/$native/cocotop" demo >"$scratch/demo.txt" </dev/null
grep -i lost "$scratch/demo.txt"
