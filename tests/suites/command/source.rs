//! The source in a bundle is the version that was built, or is called what it is.

use emberline_tests::*;
use serde_json::Value;

const HOT: &str = "// the hot line";

/// A compiler, its workload, and the best that can be said of a file that it read.
struct Toolchain {
    build: &'static str,
    file: &'static str,
    trust: &'static str,
}

const GCC: Toolchain = Toolchain { build: "gcc -O2 -g", file: "split.c", trust: "likely" };
const CLANG: Toolchain = Toolchain { build: "clang -O2 -gdwarf-5", file: "split.c", trust: "verified" };
const RUSTC: Toolchain = Toolchain { build: "rustc -O -g --edition 2021", file: "split.rs", trust: "likely" };

/// `project/` holds the workload and `app`, built from it. `before` runs there first.
fn project(toolchain: &Toolchain, before: &str, flags: &str) -> Sandbox {
    let (sandbox, Toolchain { build, file, .. }) = (Sandbox::default(), toolchain);
    sandbox.add_workload(file);
    sandbox.shell_unprivileged(&format!("mkdir project; cd project; cp ../{file} .; rm -f ../{file}; {before}"));
    sandbox.shell(&format!("cd project; {build} {flags} {file} -o app"));
    sandbox
}

const COMMIT: &str = "git init -q; git remote add origin https://me:hunter2@gitlab.example/team/app.git; git add .; git commit -qm first";

/// Moves every line down by three. Git keeps whole seconds, so it waits for the next.
fn edit(toolchain: &Toolchain) -> String {
    format!("sleep 1.1; sed -i '1i // a\\n// b\\n// c' {}", toolchain.file)
}

fn hot_row(report: &Report) -> &Value {
    report.rows().iter().find(|row| row["function"].as_str().unwrap().ends_with("heavy")).expect("no row of heavy")
}

#[track_caller]
fn assert_right_source(sandbox: &Sandbox, trust: &str) -> String {
    assert_eq!(hot_row(&sandbox.report("profile.ember"))["source"], trust);
    let annotated = sandbox.run("annotate profile.ember heavy").succeeds().stdout;
    assert_has(annotated.lines().find(|line| line.contains(HOT)).expect(&annotated), "%");
    assert_has(&annotated, trust);
    annotated
}

#[test]
fn a_file_edited_after_the_build_is_recovered_from_git() {
    for toolchain in [GCC, CLANG, RUSTC] {
        let sandbox = project(&toolchain, COMMIT, "");
        let commit = sandbox.shell_unprivileged("git -C project rev-parse HEAD").stdout;
        for after in ["", "; git commit -qam second"] {
            sandbox.shell_unprivileged(&format!("cd project; {}{after}", edit(&toolchain)));
            let report = sandbox.record("-- project/app 0.2");
            assert_right_source(&sandbox, toolchain.trust);
            let link = format!(
                "https://gitlab.example/team/app/-/blob/{}/{}#L{}",
                commit.trim(),
                toolchain.file,
                hot_row(&report)["line"]
            );
            assert_eq!(hot_row(&report)["permalink"], link);
            assert!(!sandbox.unpacked("profile.ember").contains("hunter2"));
        }
    }
}

#[test]
fn an_edit_that_was_built_and_then_stashed_is_found_in_the_stash() {
    for toolchain in [GCC, CLANG] {
        let sandbox = project(&toolchain, &format!("{COMMIT}; {}", edit(&toolchain)), "");
        sandbox.shell_unprivileged("cd project; sleep 1.1; git stash -q");
        sandbox.record("-- project/app 0.2");
        let annotated = assert_right_source(&sandbox, toolchain.trust);
        assert_has(&annotated, "the stash");
        assert_has(&annotated, "the link may differ");
    }
}

#[test]
fn without_git_an_edited_file_is_stale_and_gets_no_figures() {
    for toolchain in [GCC, CLANG, RUSTC] {
        let sandbox = project(&toolchain, "", "");
        sandbox.shell_unprivileged(&format!("cd project; {}", edit(&toolchain)));
        assert_has(&sandbox.run("record -- project/app 0.2").succeeds().stderr, "is stale");
        assert_eq!(hot_row(&sandbox.report("profile.ember"))["source"], "stale");
        let shows_code = |options: &str| {
            let annotated = sandbox.run(&format!("annotate profile.ember heavy {options}")).succeeds().stdout;
            annotated.lines().any(|line| line.split_once('│').is_some_and(|(_, code)| !code.trim().is_empty()))
        };
        assert_eq!(["", "--trust-stale"].map(shows_code), [false, true]);
    }
}

#[test]
fn a_file_that_was_only_touched_is_still_trusted() {
    for toolchain in [GCC, CLANG, RUSTC] {
        let sandbox = project(&toolchain, if toolchain.trust == "verified" { "" } else { COMMIT }, "");
        sandbox.shell_unprivileged(&format!("sleep 1.1; touch project/{}", toolchain.file));
        sandbox.record("-- project/app 0.2");
        assert_right_source(&sandbox, toolchain.trust);
    }
}

#[test]
fn a_stripped_binary_is_read_through_its_separate_debug_info() {
    for toolchain in [GCC, CLANG, RUSTC] {
        let sandbox = project(&toolchain, "", "");
        sandbox.shell("cd project; mkdir .debug; objcopy --only-keep-debug app .debug/info; strip app; objcopy --add-gnu-debuglink=.debug/info app");
        sandbox.record("-- project/app 0.2");
        assert_right_source(&sandbox, toolchain.trust);
    }
}

#[test]
fn a_bundle_without_source_or_symbols_is_completed_from_an_archive() {
    for toolchain in [GCC, CLANG, RUSTC] {
        let sandbox = project(&toolchain, "", "");
        let id = sandbox.run("buildid project/app").succeeds().stdout;
        assert_has(&sandbox.shell("readelf -n project/app").stdout, &format!("Build ID: {id}"));
        sandbox.shell_unprivileged("mkdir archives; ./emberline sources project/app -o archives/any-name.tar.zst");
        let entry = sandbox.path(&format!("project/{}", toolchain.file)).display().to_string();
        assert_has(&sandbox.shell("zstd -dc archives/* | tar t").stdout, &format!("{}\n", &entry[1..]));
        sandbox.shell(&format!("rm project/{}; mkdir kept; cp project/app kept; strip project/app", toolchain.file));

        let stripped = sandbox.record("-- project/app 0.2");
        assert!(stripped.rows().iter().all(|row| !row["function"].as_str().unwrap().ends_with("heavy")));
        sandbox.run("enrich profile.ember --binary kept/app").succeeds();
        let named = sandbox.report("profile.ember");
        assert_eq!((&hot_row(&named)["source"], &named["total"]), (&"missing".into(), &stripped["total"]));
        sandbox.run("enrich profile.ember --source-archive archives").succeeds();
        assert_right_source(&sandbox, toolchain.trust);

        sandbox.record("--source-archive archives -- kept/app 0.2");
        assert_right_source(&sandbox, toolchain.trust);
    }
}

#[test]
fn an_archive_of_another_build_is_not_used() {
    let sandbox = project(&GCC, "", "");
    sandbox.run("sources project/app -o old.tar.zst").succeeds();
    sandbox.shell("cd project; gcc -O1 -g split.c -o app; rm split.c");
    assert_has(
        &sandbox.run("record --source-archive old.tar.zst -- project/app 0.1").succeeds().stderr,
        "no source archive is of a build",
    );
    assert_eq!(hot_row(&sandbox.report("profile.ember"))["source"], "missing");
}

#[test]
fn source_embedded_in_the_binary_needs_no_file() {
    let sandbox = project(&CLANG, "", "-gembed-source");
    sandbox.shell("rm project/split.c");
    sandbox.record("-- project/app 0.2");
    assert_has(&assert_right_source(&sandbox, "verified"), "embedded");
}

#[test]
fn remapped_and_moved_paths_are_found() {
    for (toolchain, flags) in [
        (GCC, "-fdebug-prefix-map=$PWD=."),
        (CLANG, "-fdebug-prefix-map=$PWD=/build"),
        (RUSTC, "--remap-path-prefix $PWD="),
    ] {
        let sandbox = project(&toolchain, "", flags);
        sandbox.record("-- project/app 0.2");
        assert_right_source(&sandbox, toolchain.trust);
    }
    let sandbox = project(&GCC, "", "-fdebug-prefix-map=$PWD=/build");
    sandbox.shell("mkdir -p far/away; mv project/split.c far/away");
    assert_eq!(hot_row(&sandbox.record("-- project/app 0.2"))["source"], "missing");
    for option in ["--source-root far/away", "--path-map /build=far/away"] {
        let report =
            sandbox.record(&format!("{option} --repository git@codeberg.org:o/r --commit c0 -- project/app 0.2"));
        assert_right_source(&sandbox, "likely");
        assert_has(hot_row(&report)["permalink"].as_str().unwrap(), "https://codeberg.org/o/r/src/commit/c0/split.c#L");
    }
}

#[test]
fn the_ci_names_the_repository_where_there_is_no_checkout() {
    let sandbox = project(&GCC, "", "");
    let variables = [("GITHUB_SERVER_URL", "https://github.com"), ("GITHUB_REPOSITORY", "o/r"), ("GITHUB_SHA", "c0")];
    Run::of(
        sandbox.command("record -- project/app 0.1").envs(variables).env("GITHUB_WORKSPACE", sandbox.path("project")),
    )
    .succeeds();
    assert_has(
        hot_row(&sandbox.report("profile.ember"))["permalink"].as_str().unwrap(),
        "https://github.com/o/r/blob/c0/split.c#L",
    );
}

#[test]
fn an_untracked_file_is_embedded_and_has_no_link() {
    let sandbox = project(&GCC, &COMMIT.replace("git add .", "touch other; git add other"), "");
    assert_eq!(hot_row(&sandbox.record("-- project/app 0.2"))["permalink"], Value::Null);
    assert_right_source(&sandbox, "likely");
    assert_has(&sandbox.run("inspect profile.ember").succeeds().stdout, "likely, untracked");
}

#[test]
fn a_process_in_a_container_has_its_own_files_read() {
    let sandbox = project(&GCC, "", "");
    // Only its own mount namespace has anything in `project`.
    sandbox.shell_unprivileged("mv project hidden; mkdir project");
    sandbox.write("enter", "mount --bind hidden project && exec project/app 0.3");
    let report = sandbox.record("-- unshare --user --map-root-user --mount sh enter");
    assert_eq!(hot_row(&report)["file"], sandbox.path("project/split.c").to_str().unwrap());
    assert_has(&assert_right_source(&sandbox, "likely"), "where it was built");
}

#[test]
fn a_script_has_the_text_of_its_own_mount_namespace() {
    let sandbox = Sandbox::default();
    for (program, name, function, body) in [
        ("/usr/bin/python3", "app.py", "def NAME():", "    for _ in range(15_000_000): pass  # NAME's loop\nNAME()"),
        ("node", "app.js", "function NAME() {", "  for (let i = 0; i < 5e8; i++); // NAME's loop\n}\nNAME();"),
    ] {
        sandbox.shell_unprivileged("mkdir -p app first second twin");
        for (folder, defined) in [("first", "first"), ("second", "second"), ("twin", "second")] {
            sandbox.write(&format!("{folder}/{name}"), format!("{function}\n{body}\n").replace("NAME", defined));
        }
        sandbox.write("enter", format!("mount --bind $1 app && exec {program} $PWD/app/{name}"));
        sandbox.write(
            "all",
            "for tree in first second twin; do unshare --user --map-root-user --mount sh enter $tree; done",
        );
        let report = sandbox.record("-- sh all");
        for defined in ["first", "second"] {
            let annotated = sandbox.run(&format!("annotate profile.ember {defined}")).succeeds().stdout;
            assert_has(&annotated, &format!("{defined}'s loop"));
            // The same text in two namespaces is still one file, and so one function.
            assert_eq!(report.rows().iter().filter(|row| row["function"] == defined).count(), 1, "{program}");
        }
    }
}

#[test]
fn a_source_root_serves_a_perf_data_file_and_a_bundle_made_from_one() {
    let sandbox = Sandbox::default();
    sandbox.build("split.c", "-g").shell_unprivileged(
        "perf record -q --all-user -o perf.data -e cpu-clock -- ./app 0.3; mkdir -p tree/src; cp split.c tree/src",
    );
    sandbox.shell("rm split.c");
    sandbox.run("import perf.data -o bare.ember").succeeds();
    assert_eq!(sandbox.report("bare.ember").row("heavy")["source"], "missing");
    for input in ["perf.data", "bare.ember"] {
        sandbox.run(&format!("import {input} --source-root tree -o profile.ember")).succeeds();
        assert_eq!(sandbox.report("profile.ember").row("heavy")["source"], "likely", "{input}");
        assert_has(&sandbox.run("annotate profile.ember heavy").succeeds().stdout, "// the hot line");
    }

    // A text that the binary has shown to be another version gets no second hearing.
    sandbox.shell("awk '/long light\\(/ { for (i = 0; i < 9; i++) print \"\" } 1' tree/src/split.c > tree/split.c; rm -r tree/src");
    sandbox.run("import perf.data --source-root tree -o profile.ember").succeeds();
    assert_eq!(sandbox.report("profile.ember").row("heavy")["source"], "stale");
}

/// As the user who runs the tests, whose toolchain and package cache they are.
#[test]
fn a_rust_program_has_the_source_of_its_crates_and_of_the_standard_library() {
    let sandbox = Sandbox::default();
    sandbox.add_workload("with_crate.rs");
    sandbox.write("Cargo.toml", "[package]\nname = 'app'\nedition = '2021'\n[[bin]]\nname = 'app'\npath = 'with_crate.rs'\n[dependencies]\nfastrand = '2'\n[profile.release]\ndebug = true\n");
    sandbox.shell("CARGO_TARGET_DIR=target cargo build --offline --release; ./emberline record -- target/release/app");
    let report = sandbox.report("profile.ember --by line");
    let own = |keep: &dyn Fn(&Value) -> bool| {
        report.rows().iter().filter(|row| keep(row)).map(|row| row["self"].as_f64().unwrap()).sum::<f64>()
    };
    let in_app = |row: &Value| row["module"].as_str().is_some_and(|module| module.ends_with("app"));
    assert!(own(&|row| in_app(row) && row["source"] != "missing") >= 0.95 * own(&in_app));
    let of = |part: &str| {
        report.rows().iter().find(|row| row["file"].as_str().is_some_and(|file| file.contains(part))).expect(part)
    };
    assert_eq!(of("/fastrand-")["source"], "verified");
    assert_has(of("/fastrand-")["permalink"].as_str().unwrap(), "https://github.com/smol-rs/fastrand/blob/");
    assert_has(of("/library/core/")["permalink"].as_str().unwrap(), "https://github.com/rust-lang/rust/blob/");

    sandbox.shell("RUSTFLAGS=--remap-path-prefix=$HOME=/elsewhere CARGO_TARGET_DIR=target cargo build --offline --release; ./emberline record --sources mine -- target/release/app");
    let mine = sandbox.run("inspect profile.ember --json").succeeds().stdout;
    let sections: Vec<Value> = serde_json::from_str(&mine).unwrap();
    let texts = &sections.iter().find(|section| section["title"] == "Source text").unwrap()["items"];
    assert!(texts.as_array().unwrap().len() == 1 && texts[0].as_str().unwrap().contains("with_crate.rs"), "{texts}");
}

#[test]
#[ignore = "needs Go: tests/run --all"]
fn a_trimmed_go_program_has_the_source_of_its_root_and_modules() {
    let sandbox = Sandbox::default();
    sandbox.add_workload("go-module.sh");
    sandbox.shell("sh go-module.sh");
    let record = || {
        sandbox.shell("GOMODCACHE=$PWD/cache ./emberline record -- app/app");
        sandbox.report("profile.ember")
    };
    let report = record();
    assert_eq!([&report.row("main.main")["source"], &report.row("runtime.main")["source"]], ["likely", "likely"]);
    assert_eq!(report.row("example.test/Mixer.Mix")["source"], "verified");
    sandbox.shell("chmod -R u+w cache; sed -i '$a // changed' cache/example.test/*/mix.go");
    assert_eq!(record().row("example.test/Mixer.Mix")["source"], "missing");
}

#[test]
#[ignore = "needs the .NET SDK: tests/run --all"]
fn a_portable_pdb_gives_documents_checksums_lines_text_and_links() {
    let sandbox = Sandbox::default();
    sandbox.add_workload("dotnet-library.sh");
    sandbox.shell("sh dotnet-library.sh");
    let listed = |file: &str| sandbox.run(&format!("sources --list {file}")).succeeds().stdout;
    let row = |trust: &str| {
        format!(
            "{trust}\t{}\t4-6\thttps://github.com/o/r/blob/c0/Sum.cs#L4\n",
            sandbox.path("library/Sum.cs").display()
        )
    };
    for file in [
        "beside/library.dll",
        "beside/library.pdb",
        "embedded/library.dll",
        "packed/library.1.0.0.snupkg",
        "packed/library.dll",
    ] {
        assert_has(&listed(file), &row("verified"));
    }
    sandbox.shell("echo // edited >> library/Sum.cs");
    assert_has(&listed("beside/library.dll"), &row("stale"));
    assert_has(&listed("embedded/library.dll"), &row("verified"));

    sandbox.write("stacks", format!("Sum.Of ({}:5) 9\n", sandbox.path("library/Sum.cs").display()));
    sandbox.run("enrich stacks --binary embedded/library.dll -o profile.ember").succeeds();
    assert_has(&sandbox.run("annotate profile.ember Sum.Of").succeeds().stdout, "total += value");
    sandbox.shell("cp embedded/library.dll mixed.dll; cp beside/library.dll other.dll; cp stacks other.pdb");
    sandbox.run("buildid other.dll").fails(1, "no Portable PDB of this build");
}
