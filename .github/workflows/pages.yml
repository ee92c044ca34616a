name: Pages
on:
  push: {branches: [main]}
  workflow_dispatch:
permissions: {contents: read}
concurrency: pages
jobs:
  build:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - run: rustup update stable
      - run: cargo run --locked --release -- site public www/demo.ember
      - uses: actions/upload-pages-artifact@v5
        with: {path: public}
  deploy:
    needs: build
    runs-on: ubuntu-latest
    permissions: {pages: write, id-token: write}
    environment: {name: github-pages, url: "${{ steps.deployment.outputs.page_url }}"}
    steps:
      - id: deployment
        uses: actions/deploy-pages@v5
