//! Hostile text, huge and empty profiles, failures, and readers who cannot use a mouse or see colour.

use super::*;
use emberline_shared::profile::*;

const TABS: [&str; 6] = ["flame", "time", "tree", "functions", "sandwich", "heat"];

/// Writes a bundle in which each thread has 500 samples on one line of one function of one file.
fn write_bundle(viewer: &Viewer, name: &str, threads: u32, source: String, line: u32) {
    let mut builder = ProfileBuilder::new(name);
    let (file, line) = (builder.file(&format!("/{name}.c")), Line::new(line));
    builder.profile.attach_source(file, source.into_bytes(), Trust::Likely, name.into());
    let module = Some(builder.module(Module { path: name.into(), ..Module::default() }));
    let function = Function { file: Some(file), line, module, ..builder.named(name) };
    let frame = Frame { file: Some(file), line, ..Frame::of(builder.function(function)) };
    let frame = builder.frame(frame);
    let (stack, process) =
        (builder.stack(None, frame), builder.profile.processes.push(Process { pid: Some(1), name: name.into() }));
    let threads: Vec<_> = (0..threads)
        .map(|tid| builder.profile.threads.push(Thread { process, tid: Some(tid), name: format!("{name}-{tid}") }))
        .collect();
    let thread = threads.repeat(500);
    let (stack, time_ns) = (vec![stack; thread.len()], Some((0..thread.len() as u64).map(|row| row * 1000).collect()));
    builder.profile.streams.push(Stream {
        thread,
        stack,
        time_ns,
        metrics: vec![Metric::sampled(name, name, Weights::PerSample(1.0))],
        ..Stream::default()
    });
    builder.profile.meta =
        Meta { command: vec![name.into()], caveats: vec![Caveat::new(name, name)], ..builder.profile.meta };
    emberline_shared::bundle::write(&builder.finish(), std::fs::File::create(viewer.sandbox.path("file")).unwrap())
        .unwrap();
}

#[test]
fn markup_in_a_profile_stays_text_everywhere() {
    let (viewer, markup) = (Viewer::new(), "<img src=x onerror=alert(1)>");
    write_bundle(&viewer, markup, 2, format!("{markup}\n"), 1);
    let assert_inert = || assert_eq!(viewer.eval("document.querySelectorAll('img:not([src=\"icon.svg\"])').length"), 0);
    for tab in TABS {
        viewer.show("file", &format!("tab={tab}&select=0-down&panel=source&t=focus.0&search=img"));
        [".panel .hot", ".panel .full-name", ".breadcrumbs", "h1", ".track"]
            .iter()
            .for_each(|place| viewer.expect(place, markup));
        assert_inert();
    }
    viewer.show("file", "");
    viewer.expect(".findings", markup);
    viewer.expect_frame(0.5, 1, markup);
    viewer.press("I");
    viewer.expect("dialog[open]", markup);
    assert_inert();
    assert_eq!(viewer.errors(), [""; 0]);

    // The policy is the second line of defence: it must refuse what the first would let through.
    viewer.eval(&format!(
        "document.body.insertAdjacentHTML('beforeend', {:?})",
        markup.replace("alert(1)", "window.ran=1")
    ));
    eventually("the policy's refusal", || {
        viewer.errors().iter().any(|error| error.contains("Content Security Policy")).then_some(())
    });
    assert_eq!(viewer.eval("window.ran === undefined"), true);
}

#[test]
fn a_stack_100_000_frames_deep() {
    let viewer = Viewer::showing(&format!("{}bottom 7\n", "a;b;".repeat(50_000)), "");
    viewer.press(format!("/bottom{}", keys::ENTER));
    viewer.expect(".panel .full-name", "bottom");
    viewer.wait("document.querySelector('.chart-scroller').scrollTop > 1900000");
    viewer.press(keys::ESCAPE);
    viewer.press("3");
    viewer.expect(".row[aria-selected=true]", "bottom");
    viewer.press(format!("/{}{}ri4", keys::BACKSPACE.to_string().repeat("bottom".len()), keys::ESCAPE));
    viewer.expect_rows("bottom 100/100, a 100/0, b 100/0");
}

#[test]
fn five_thousand_threads_and_a_huge_file_with_a_huge_line() {
    let viewer = Viewer::new();
    let source = (1..=50_000).map(|line| {
        if line == 49_990 { format!("hot({});\n", "1, ".repeat(350_000)) } else { format!("line({line});\n") }
    });
    write_bundle(&viewer, "worker", 5000, source.collect(), 49_990);
    viewer.show("file", "");
    viewer.expect(".track", "worker 5,000 threads");
    viewer.expect_frame(0.5, 1, "49990 hot(1, 1,");
    viewer.click_at(viewer.frame(GRAPH, 0.5, 1));
    viewer.expect(".panel .lines", "line(50000);");
    viewer.click(".track:last-child .twisty", "");
    viewer.expect(".track", "worker-0");
    viewer.eval("document.querySelector('.track-list').scrollTop = 1e6");
    viewer.click(".track .pick", "worker-4999");
    viewer.expect(".totals", " 500 samples");
    assert!(
        viewer.eval("document.querySelectorAll('*').length").as_u64().unwrap() < 3000,
        "only what is in view exists"
    );
}

#[test]
fn an_empty_profile_opens_in_every_view() {
    let viewer = Viewer::new();
    viewer.sandbox.record("-F 1 -- true");
    viewer.show("profile.ember", "select=9-down&zoom=9&threads=9&t=subtree.9&t=drop.9&panel=assembly");
    viewer.expect(".badge", "no samples");
    viewer.expect(".stage", "No samples");
    for key in 1..=6 {
        viewer.press(key);
        viewer.settle();
    }
    viewer.expect_none("[role=alert]");
    assert_eq!(viewer.errors(), [""; 0]);
}

#[test]
fn a_failure_in_the_worker_is_said_and_can_be_recovered_from() {
    let viewer = Viewer::new();
    // While the flag is set, the worker is sent nonsense.
    let spy = "const post = Worker.prototype.postMessage; Worker.prototype.postMessage = function (message) { \
               post.call(this, window.sabotage ? new Uint8Array([255, 255]) : message); }";
    viewer.devtools("Page.addScriptToEvaluateOnNewDocument", serde_json::json!({"source": spy}));
    viewer.sandbox.write("file", STACKS);
    viewer.show("file", "");
    viewer.eval("window.sabotage = true");
    viewer.press("4");
    viewer.expect("[role=alert]", "no longer follows your changes");
    viewer.eval("window.sabotage = false");
    viewer.click("[role=alert] button", "Reopen");
    viewer.expect_frame(0.5, 2, "Total 60.0%");
}

#[test]
fn axe_finds_nothing_serious_in_any_view_or_theme() {
    let axe = std::fs::read_to_string(root().join("target/tools/node_modules/axe-core/axe.min.js"))
        .expect("tests/run installs axe-core");
    let viewer = Viewer::new();
    viewer.devtools("Page.addScriptToEvaluateOnNewDocument", serde_json::json!({"source": axe}));
    let check = |state: &str| {
        viewer.settle();
        let found = viewer.eval(
            "axe.run().then(result => result.violations.filter(v => ['serious', 'critical'].includes(v.impact))\
             .map(v => [v.id, v.nodes[0].html, v.nodes[0].failureSummary]))",
        );
        assert_eq!(found, serde_json::json!([]), "{state}: {found:#}");
    };
    for dark in [false, true] {
        viewer.set_dark(dark);
        viewer.visit(&viewer.site.url);
        viewer.expect("main", "Drop a profile");
        check("welcome");
        viewer.show("demo.ember", "mine=1&t=hide-plumbing&search=index");
        viewer.expect_frame(0.6, 4, "seen.contains");
        check("preview");
        viewer.click_at(viewer.frame(GRAPH, 0.6, 4));
        for keys in ["1", "2", "3", "4", "5a", "6", "?", "\u{e00c}v", "\u{e00c}I"] {
            viewer.press(keys);
            check(keys);
        }
    }
}
