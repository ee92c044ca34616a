//! What a release ships. `packaging/check` also builds from git and from the crates, which takes too long for here.

use emberline_tests::*;

#[test]
#[ignore = "needs dpkg and man; run tests/run --all"]
fn the_tarball_and_the_deb_record_and_come_with_their_papers() {
    let sandbox = Sandbox::default();
    sandbox.build("split.c", "-g").shell(&format!("{:?} .", root().join("packaging/release")));
    sandbox.shell("mkdir tarball; tar -C tarball --strip-components 1 -xf *.tar.gz; dpkg-deb -x *.deb deb");
    for tree in ["tarball", "deb/usr"] {
        sandbox.shell_unprivileged(&format!(
            "{tree}/bin/emberline record -- ./app 0.3; {tree}/bin/cargo-emberline --help"
        ));
        assert_eq!(sandbox.report("profile.ember").rows()[0]["function"], "heavy");
        assert_has(&sandbox.shell(&format!("man -M {tree}/share/man emberline-record")).stdout, "--off-cpu");
        let complete =
            "COMP_WORDS=(emberline record --off); COMP_CWORD=2; _emberline emberline --off record; echo $COMPREPLY";
        let completed =
            sandbox.shell(&format!("bash -c '. {tree}/share/bash-completion/completions/emberline; {complete}'"));
        assert_eq!(completed.stdout, "--off-cpu\n");
        let notices = sandbox.read(&format!("{tree}/share/doc/emberline/THIRD-PARTY-NOTICES"));
        ["\nyew 0.", "\ninferno 0.", "COMMON DEVELOPMENT AND DISTRIBUTION LICENSE"]
            .iter()
            .for_each(|phrase| assert_has(&notices, phrase));
    }
}

#[test]
#[ignore = "needs Python's venv and maturin; run tests/run --all"]
fn the_wheel_records_from_a_fresh_environment_with_perf_and_without() {
    let sandbox = Sandbox::default();
    sandbox.build("refuse.c", "").shell("mv app refuse");
    sandbox.build("split.c", "-g").shell(&format!("{:?} .", root().join("packaging/wheel")));
    let size_of = |path: std::path::PathBuf| path.metadata().unwrap().len();
    assert_eq!(size_of(built("emberline")), size_of(sandbox.path("emberline")), "the usual build was replaced");
    sandbox.shell("/usr/bin/python3 -m venv fresh; fresh/bin/pip install --no-index ./*.whl");
    for launcher in ["", "./refuse 1"] {
        sandbox.shell_unprivileged(&format!("rm -f profile.ember; {launcher} fresh/bin/emberline record -- ./app 0.5"));
        assert_eq!(sandbox.report("profile.ember").rows()[0]["function"], "heavy");
    }
    sandbox.shell("fresh/bin/cargo-emberline --help; fresh/bin/emberline site site; test -s site/worker-lean_bg.wasm");
    assert_has(&sandbox.shell("unzip -p ./*.whl '*/NOTICES-THIRD-PARTY'").stdout, "\ninferno 0.");
}
