//! Source that is missing or stale, and its cures.

use super::*;

/// Records a clang build, whose debug info has checksums, after `spoil` has had its way with the source.
fn without_source(spoil: &str, options: &str) -> Viewer {
    let viewer = Viewer::new();
    viewer.sandbox.add_workload("split.c");
    viewer.sandbox.shell(&format!(
        "mkdir src; mv split.c src; clang -O2 -gdwarf-5 src/split.c -o app; mkdir -p right/deep/src wrong; cp src/split.c right/deep/src; \
         sed 1d src/split.c > wrong/split.c; ./emberline sources app -o source.tar.zst; {spoil}"
    ));
    viewer.sandbox.record(&format!("{options} -- ./app 0.5"));
    viewer.show("profile.ember", "tab=functions");
    viewer.click(".row .label", "heavy");
    viewer
}

#[track_caller]
fn expect_verified(viewer: &Viewer) {
    viewer.expect(".panel .trust", "verified");
    viewer.expect(".panel .hot", "// the hot line");
    viewer.expect(".panel .hot .cost", "%");
}

#[test]
fn a_dropped_folder_is_checked_and_the_completed_bundle_saved() {
    let viewer = without_source("rm src/split.c", "");
    viewer.expect(".panel .no-source", "src/split.c was not found");
    viewer.drop_file(&viewer.sandbox.path("wrong"));
    viewer.expect("[role=status]", "split.c differs from the build's checksum");
    viewer.expect(".panel .trust", "missing");
    viewer.drop_file(&viewer.sandbox.path("right"));
    expect_verified(&viewer);

    viewer.download(&viewer.sandbox.path("saved"), "profile.ember", || {
        viewer.click("button", "Save the completed bundle")
    });
    assert_eq!(viewer.sandbox.report("saved/profile.ember").row("heavy")["source"], "verified");
    assert_eq!(viewer.errors(), [""; 0]);
}

#[test]
fn a_stale_file_has_no_figures_until_the_user_insists_or_an_archive_replaces_it() {
    let viewer = without_source("cp wrong/split.c src", "");
    viewer.expect(".panel .trust", "stale");
    viewer.expect(".panel .lines", "STIR");
    assert!(!viewer.texts(".panel .lines .cost").concat().contains('%'));
    viewer.click(".panel button", "Show them anyway");
    viewer.expect(".panel .lines .cost", "%");
    viewer.choose_file("#source-archive", &viewer.sandbox.path("source.tar.zst"));
    expect_verified(&viewer);
}

#[test]
fn the_forge_is_asked_only_on_a_click_and_its_answer_is_checked() {
    let forge_files = tempfile::tempdir().unwrap();
    let forge = Site::serve(forge_files.path().into());
    let viewer = without_source("rm src/split.c", &format!("--repository {}app --commit c0", forge.url));
    let publish = |version: &str| {
        let place = forge_files.path().join("app/raw/c0/src");
        viewer.sandbox.shell(&format!("mkdir -p {0}; cp {version}/split.c {0}", place.display()));
    };
    viewer.expect(".panel .cures", "Fetch from 127.0.0.1");
    assert_has(
        viewer.eval("document.querySelector('.permalink').href").as_str().unwrap(),
        "/app/blob/c0/src/split.c#L",
    );
    assert!(!viewer.requests().iter().any(|url| url.starts_with(&forge.url)));
    viewer.click(".panel button", "Fetch from");
    viewer.expect("[role=status]", "did not give the file");
    publish("wrong");
    viewer.click(".panel button", "Fetch from");
    viewer.expect("[role=status]", "differs from the build's checksum");
    publish("right/deep/src");
    viewer.click(".panel button", "Fetch from");
    expect_verified(&viewer);

    viewer.press("I");
    viewer.click("summary", "discloses");
    viewer.expect(".disclosure", "./app 0.5");
    viewer.expect(".disclosure", "app at c0");
}
