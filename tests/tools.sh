# shellcheck shell=bash
# Installs the tools that the tests need. Sourced by tests/run, at the root of the checkout.

tools=$PWD/target/tools
export PATH=$tools/bin:$tools/node_modules/.bin:$PATH:/usr/sbin:/sbin

has() { command -v "$1" >/dev/null; }

# Each argument is COMMAND:PACKAGE.
install_packages() {
    local missing=() pair sudo=()
    for pair in "$@"; do has "${pair%:*}" || missing+=("${pair#*:}"); done
    [ ${#missing[@]} -gt 0 ] || return 0
    if ! has apt-get; then
        echo "Install these, or what your system calls them, and run this again: ${missing[*]}" >&2
        exit 1
    fi
    [ "$(id -u)" = 0 ] || sudo=(sudo)
    echo "Installing with ${sudo[*]:+sudo }apt-get: ${missing[*]}"
    "${sudo[@]}" apt-get update -qq
    "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

install_tools() {
    install_packages chromium:chromium chromedriver:chromium-driver gcc:gcc g++:g++ shellcheck:shellcheck /usr/bin/python3:python3 \
        node:nodejs npm:npm script:bsdutils clang:clang git:git curl:curl debuginfod:debuginfod dwp:binutils \
        make:make xz:xz-utils zstd:zstd unzip:unzip ip:iproute2 perf:linux-perf tmux:tmux
    if has rustup; then
        [ -d "$(rustc --print target-libdir --target wasm32-unknown-unknown)" ] || rustup target add wasm32-unknown-unknown
        [ -d "$(rustc --print sysroot)/lib/rustlib/src" ] || rustup component add rust-src
        cargo fmt --version >/dev/null 2>&1 || rustup component add rustfmt
        cargo clippy --version >/dev/null 2>&1 || rustup component add clippy
    fi
    local packages=(axe-core@4.10 eslint@9 esbuild@0.25 speedscope@1.25 @modelcontextprotocol/sdk@1) package
    for package in "${packages[@]}"; do
        [ -d "$tools/node_modules/${package%@*}" ] || npm install --silent --no-audit --no-fund --prefix "$tools" "${packages[@]}"
    done
    # In a folder of their own, which the tests copy.
    [ -d "$tools/typescript/node_modules/tsx" ] || npm install --silent --no-audit --no-fund --prefix "$tools/typescript" typescript@5 tsx@4
    has inferno-collapse-perf || cargo install --force --root "$tools" --bin inferno-flamegraph --bin inferno-collapse-perf inferno
    local paranoid
    paranoid=$(cat /proc/sys/kernel/perf_event_paranoid)
    if [ "$paranoid" -gt 2 ]; then
        echo "The tests record without privileges, which this kernel forbids. Allow it until the next boot with:" >&2
        echo "  sudo sysctl kernel.perf_event_paranoid=2" >&2
        exit 1
    fi
}

# Takes COMMAND from the conda-forge PACKAGE, where it is at PATH, if micromamba is here.
install_from_conda() {
    if has "$1" || ! has micromamba; then return 0; fi
    echo "Installing from conda-forge: $2"
    micromamba create -y -q -p "$tools/conda/$1" -c conda-forge "$2" || return
    mkdir -p "$tools/bin"
    ln -sf "$tools/conda/$1/${3-bin/$1}" "$tools/bin/$1"
}

# It reads rustdoc's JSON, whose format changes with Rust, so a newer Rust may need a newer version here.
install_semver_checks() {
    local version=0.51.0
    install_from_conda cargo-semver-checks "cargo-semver-checks>=$version" || echo "Building it from its crate instead."
    # It has one small crate to check, so optimising it would take far longer than it saves.
    has cargo-semver-checks || cargo install --locked --force --root "$tools" --version "$version" cargo-semver-checks \
        --debug --config profile.dev.debug=false --config 'profile.dev.package."*".opt-level=0'
}

install_heavy_tools() {
    install_from_conda trunk trunk
    install_from_conda geckodriver geckodriver
    install_from_conda actionlint actionlint
    install_from_conda cargo-deny cargo-deny
    install_from_conda nvim nvim
    install_from_conda go go-nocgo
    install_from_conda dotnet dotnet-sdk lib/dotnet/dotnet
    install_packages go:golang-go javac:default-jdk-headless ruby:ruby dotnet:dotnet-sdk-8.0 firefox-esr:firefox-esr dpkg-deb:dpkg man:man-db \
        WebKitWebDriver:webkit2gtk-driver Xvfb:xvfb nvim:neovim valgrind:valgrind heaptrack:heaptrack stackprof:ruby-stackprof \
        google-pprof:google-perftools
    if [ -z "$(find -L /usr/lib/jvm -maxdepth 3 -name src.zip -type f)" ]; then
        install_packages "jdk-source:openjdk-$(javac -version | grep -oE '[0-9]+' | head -1)-source"
    fi
    /usr/bin/python3 -c 'import ensurepip' 2>/dev/null || install_packages ensurepip:python3-venv
    local library
    for library in junit-jupiter-api:junit5 mockito-core:libmockito-java h2:libh2-java commons-lang3:libcommons-lang3-java; do
        [ -f "/usr/share/java/${library%:*}.jar" ] || install_packages "$library"
    done
    g++ -print-file-name=libjemalloc.so | grep -q / || install_packages jemalloc:libjemalloc-dev
    g++ -print-file-name=libmimalloc.so | grep -q / || install_packages mimalloc:libmimalloc-dev
    g++ -print-file-name=libtcmalloc.so | grep -q / || install_packages tcmalloc:libgoogle-perftools-dev
    local tool
    for tool in trunk geckodriver cargo-deny; do has "$tool" || cargo install --locked --root "$tools" "$tool"; done
    has actionlint || GOBIN=$tools/bin go install github.com/rhysd/actionlint/cmd/actionlint@latest
    rustup target add aarch64-apple-darwin x86_64-pc-windows-msvc
    # Trunk would download this; from the registry it also works where only that can be reached.
    local version
    version=$(cargo pkgid wasm-bindgen | sed 's/.*@//')
    if [ "$(wasm-bindgen --version 2>/dev/null)" != "wasm-bindgen $version" ]; then
        cargo install --debug --root "$tools" --version "$version" --bin wasm-bindgen wasm-bindgen-cli
    fi
}
