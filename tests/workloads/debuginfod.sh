#!/bin/sh
# Records ./app with debuginfod serving ./served, then without it. It is run in a network of its own,
# which has only loopback, because debuginfod listens on every interface.
set -eu
PATH=$PATH:/usr/sbin:/sbin
ip link set lo up
debuginfod -d :memory: -p 8002 -F "$PWD/served" 2>/dev/null &
server=$!
trap 'kill $server 2>/dev/null || true' EXIT
export DEBUGINFOD_URLS='ima:ignore http://127.0.0.1:8002/' no_proxy=127.0.0.1
curl --silent --fail --retry 20 --retry-delay 1 --retry-all-errors --output /dev/null \
    "http://127.0.0.1:8002/buildid/$(./emberline buildid app)/source$PWD/served/split.c"

# The recorder sees nothing in ./served.
record() {
    unshare --mount sh -c "mount -t tmpfs none served && ./emberline record -o $1.ember -- ./app 0.3" 2>"$1.log"
}
record served
kill $server
record cached
