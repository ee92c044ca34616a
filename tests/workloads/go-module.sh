#!/bin/sh
# Builds app/app with -trimpath, against a module from a proxy that is a folder.
set -eu
module=example.test/Mixer
served='proxy/example.test/!mixer/@v'
mkdir -p app "$served" "$module@v1.0.0"
echo "module $module" | tee "$served/v1.0.0.mod" >"$module@v1.0.0/go.mod"
cat >"$module@v1.0.0/mix.go" <<'GO'
package mixer

//go:noinline
func Mix(state uint64) uint64 {
	for turn := uint64(0); turn < 300000000; turn++ {
		state = state*state + turn
	}
	return state
}
GO
python3 -c 'import sys, zipfile
with zipfile.ZipFile(sys.argv[1], "w") as archive:
    for name in sys.argv[2:]:
        archive.write(name)' "$served/v1.0.0.zip" "$module@v1.0.0"/*
rm -r example.test
printf 'module app\ngo 1.20\nrequire %s v1.0.0\n' "$module" >app/go.mod
printf 'package main\n\nimport mixer "%s"\n\nfunc main() {\n\tprintln(mixer.Mix(3))\n}\n' "$module" >app/main.go
export GOPROXY="file://$PWD/proxy" GOMODCACHE="$PWD/cache" GOCACHE="$PWD/built" GOSUMDB=off GOFLAGS='-mod=mod -modcacherw' CGO_ENABLED=0
cd app
go build -trimpath -o app
