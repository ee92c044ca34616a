//! GitHub's workflows. Their steps run here against stand-ins for `cargo run` and `gh`.

use emberline_tests::*;

/// The script of the one step of a workflow that holds a phrase.
fn step(workflow: &str, phrase: &str) -> String {
    let text = std::fs::read_to_string(root().join(".github/workflows").join(workflow)).unwrap();
    let scripts = text.split("      - ").filter_map(|step| step.split_once("run: ")).map(|(_, rest)| {
        let of_step =
            rest.lines().enumerate().take_while(|(index, line)| *index == 0 || line.starts_with("          "));
        Vec::from_iter(of_step.map(|(_, line)| line).filter(|&line| line != "|")).join("\n")
    });
    let found = Vec::from_iter(scripts.filter(|script| script.contains(phrase)));
    assert_eq!(found.len(), 1, "{found:?}");
    found[0].clone()
}

#[test]
fn the_steps_that_need_no_runner_do_their_work() {
    let sandbox = Sandbox::default();
    sandbox.write("cargo", "#!/bin/sh\nwhile [ \"$1\" != -- ]; do shift; done\nshift\nexec emberline \"$@\"\n");
    sandbox.write("gh", "#!/bin/sh\necho \"$@\"\n");
    sandbox.shell(&format!("chmod +x cargo gh; mkdir www; cp {:?} www", root().join("www/demo.ember")));
    let run = |script: String| {
        let mut shell = sandbox.with_emberline_installed("bash");
        Run::of(shell.args(["-e", "-c", &script]).env("GITHUB_REF_NAME", "v1.0.0")).succeeds().stdout
    };

    run(step("pages.yml", "site public"));
    assert_has(&sandbox.read("public/index.html"), "demo.ember");
    assert_has(&run(step("release.yml", "report www")), "samples");

    sandbox.shell("echo a > e.tar.gz; echo b > e.deb; echo c > e.whl; echo d > e.vsix");
    let created = run(step("release.yml", "gh release create"));
    assert_eq!(created, "release create v1.0.0 --draft --generate-notes -- e.tar.gz e.deb e.whl e.vsix SHA256SUMS\n");
    assert_eq!(sandbox.shell("sha256sum -c SHA256SUMS").stdout.matches("OK").count(), 4);
}

#[test]
#[ignore = "needs actionlint; run tests/run --all"]
fn the_job_of_the_manual_passes_actionlint() {
    let sandbox = Sandbox::default();
    let page = std::fs::read_to_string(root().join("docs/ci.md")).unwrap();
    sandbox.write("job.yml", page.split("```yaml\n").nth(1).unwrap().split("```").next().unwrap());
    sandbox.shell("actionlint job.yml");
}
