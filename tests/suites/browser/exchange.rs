//! Other tools' files on the page, and the page's files in other tools.

use super::*;

#[test]
fn perf_data_opens_without_its_binaries_and_says_how_to_get_the_rest() {
    let viewer = Viewer::new();
    viewer.sandbox.build("split.c", "-g").shell_unprivileged(
        "perf record -q --all-user --user-callchains -o perf.data -z -e cpu-clock -F 999 -g -- ./app 0.5",
    );
    viewer.show("perf.data", "tab=functions");
    viewer.expect(".rows", "[app]");
    viewer.press("v");
    viewer.expect("dialog[open]", "emberline import perf.data");
}

#[test]
fn a_dropped_folder_brings_a_source_map_and_what_it_names() {
    let viewer = Viewer::new();
    viewer.sandbox.add_workload("split.js");
    viewer.sandbox.shell("mkdir -p app/src; mv split.js app/src; cd app; esbuild src/split.js --sourcemap --sources-content=false --outfile=dist/out.js; \
                          node --no-turbo-inlining --cpu-prof --cpu-prof-name=../p dist/out.js 0.5; cd ..; chmod +r p*; python3 -m zipfile -c p.zip p");
    viewer.show("demo.ember", "");
    viewer.drop_file(&viewer.sandbox.path("p.zip"));
    viewer.wait_painted(2);
    viewer.press("4");
    viewer.click(".row .label", "heavy");
    viewer.expect(".panel .path", "out.js");
    viewer.drop_file(&viewer.sandbox.path("app"));
    viewer.expect(".panel .hot", "// the hot line");
}

#[test]
fn what_is_shown_downloads_in_each_format_and_speedscope_reads_its_own() {
    let viewer = Viewer::showing(STACKS, "t=drop-named.emit");
    viewer.press("D");
    for (label, name) in [
        ("bundle", "file.ember"),
        ("Folded", "file.folded"),
        ("pprof", "file.pb.gz"),
        ("Firefox", "file.firefox.json"),
        ("speedscope", "file.speedscope.json"),
    ] {
        viewer.download(&viewer.sandbox.path("saved"), name, || viewer.click("dialog[open] button", label));
        let report = viewer.sandbox.report(&format!("saved/{name}"));
        assert_eq!((&report["total"], &report.row("scan")["self"]), (&750.into(), &650.into()), "{name}");
    }
    let speedscope = Site::serve(root().join("target/tools/node_modules/speedscope/dist/release"));
    viewer.visit(&speedscope.url);
    viewer.choose_file("input[type=file]", &viewer.sandbox.path("saved/file.speedscope.json"));
    viewer.expect("body", "Sandwich");
    viewer.press("3");
    viewer.expect("body", "650 (87%) 650 (87%) scan");
}
