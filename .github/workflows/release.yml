name: Release
on:
  push: {tags: ["v*"]}
  workflow_dispatch:
permissions: {contents: read}
jobs:
  linux:
    strategy:
      matrix: {runner: [ubuntu-24.04, ubuntu-24.04-arm]}
    runs-on: ${{ matrix.runner }}
    # An old system, so that the packages need no newer C library than they must.
    container: ubuntu:22.04
    env:
      DEBFULLNAME: ${{ vars.DEBFULLNAME || github.actor }}
      DEBEMAIL: ${{ vars.DEBEMAIL || format('{0}@users.noreply.github.com', github.actor) }}
    steps:
      - name: Install the tools
        run: |
          apt-get update
          apt-get install -y --no-install-recommends build-essential ca-certificates curl git python3-venv
          curl --proto '=https' --silent --show-error --fail https://sh.rustup.rs | sh -s -- -y --profile minimal
          echo "$HOME/.cargo/bin" >> "$GITHUB_PATH"
          git config --global --add safe.directory '*'
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with: {node-version: 22}
      - run: packaging/check
      - run: packaging/release
      - run: packaging/wheel
      - run: packaging/vscode
      - uses: actions/upload-artifact@v6
        with: {name: "${{ matrix.runner }}", path: target/packages/*, if-no-files-found: error}
  elsewhere:
    strategy:
      matrix: {runner: [macos-latest, windows-latest]}
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v5
      - run: rustup update stable
      - run: cargo run --locked -- report www/demo.ember
  publish:
    if: github.ref_type == 'tag'
    needs: [linux, elsewhere]
    runs-on: ubuntu-latest
    permissions: {contents: write}
    steps:
      - uses: actions/download-artifact@v7
        with: {merge-multiple: true}
      - name: Draft the release
        env: {GH_TOKEN: "${{ github.token }}", GH_REPO: "${{ github.repository }}"}
        run: |
          sha256sum -- *.tar.gz *.deb *.whl *.vsix > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --generate-notes -- *.tar.gz *.deb *.whl *.vsix SHA256SUMS
