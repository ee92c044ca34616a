name: Release
on:
  push: {tags: ["v*"]}
  workflow_dispatch:
permissions: {contents: read}
jobs:
  linux:
    strategy:
      # The oldest runners, so that the packages need no newer C library than they must.
      matrix: {runner: [ubuntu-22.04, ubuntu-22.04-arm]}
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - run: rustup update stable
      - run: sudo sysctl kernel.perf_event_paranoid=2
      - run: packaging/check
      - run: packaging/release
      - run: packaging/vscode
      - uses: actions/upload-artifact@v4
        with: {name: "${{ matrix.runner }}", path: target/packages/*, if-no-files-found: error}
  elsewhere:
    strategy:
      matrix: {runner: [macos-latest, windows-latest]}
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - run: rustup update stable
      - run: cargo run --locked -- report www/demo.ember
  publish:
    if: github.ref_type == 'tag'
    needs: [linux, elsewhere]
    runs-on: ubuntu-latest
    permissions: {contents: write}
    steps:
      - uses: actions/download-artifact@v4
        with: {merge-multiple: true}
      - name: Draft the release
        env: {GH_TOKEN: "${{ github.token }}", GH_REPO: "${{ github.repository }}"}
        run: |
          sha256sum -- *.tar.gz *.deb > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --generate-notes -- *.tar.gz *.deb SHA256SUMS
