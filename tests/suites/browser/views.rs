use super::*;

#[test]
fn the_flame_graph_in_each_order_and_direction() {
    let viewer = Viewer::showing(STACKS, "");
    for (share, phrase) in [(0.1, "emit"), (0.3, "lex"), (0.5, "Total 60.0% 600 Self 10.0% 100")] {
        viewer.expect_frame(share, 2, phrase);
    }
    viewer.expect(".legend", "My code 85.0% Standard library 10.0% JIT 5.0%");
    viewer.press("o");
    viewer.expect_frame(0.1, 2, "parse");
    viewer.press("i");
    viewer.expect_frame(0.1, 1, "Total 65.0%");
    viewer.expect_frame(0.6, 2, "lex");
    viewer.press("iu");
    viewer.settle();
    let [left, top, width, height] = viewer.bounds("canvas[role]", "");
    viewer.hover((left + 0.7 * width, top + height - 50.0));
    viewer.expect(TOOLTIP, "Total 25.0%");
}

#[test]
fn zoom_pan_and_the_minimap_are_undone_by_back_and_restored_by_a_link() {
    let viewer = Viewer::showing(STACKS, "");
    viewer.click_at(viewer.frame(GRAPH, 0.3, 2));
    viewer.expect_frame(0.9, 3, "Total 15.0%");
    viewer.open(viewer.eval("location.href").as_str().unwrap());
    viewer.expect_frame(0.05, 2, "lex");
    viewer.stroke("mouse", 0, &[viewer.frame(GRAPH, 0.2, 9), viewer.frame(GRAPH, 0.8, 9)]);
    viewer.expect_frame(0.3, 2, "emit");
    viewer.wait("location.hash.includes('window=')");
    viewer.back();
    viewer.expect_frame(0.3, 2, "lex");

    viewer.press("0");
    // Until the glide is over, a drag would move the window instead of drawing one.
    viewer.expect_frame(0.1, 2, "emit");
    viewer.settle();
    let [left, top, width, _] = viewer.bounds(".minimap", "");
    viewer.stroke("mouse", 0, &[(left + 0.5 * width, top + 9.0), (left + 0.9 * width, top + 9.0)]);
    viewer.expect_frame(0.02, 2, "parse");
}

#[test]
fn search_gives_the_matched_share_and_steps_through_the_matches() {
    let viewer = Viewer::showing(STACKS, "");
    viewer.press("/^sc.n|LEX");
    viewer.expect(".matches", "65.0% matched");
    for phrase in ["Total 40.0%", "Total 15.0%", "Total 15.0%", "Total 10.0%", "Total 40.0%"] {
        let before = viewer.texts(".matches");
        viewer.press(keys::ENTER);
        eventually("the next match", || (viewer.texts(".matches") != before).then_some(()));
        viewer.expect(".panel .figures", phrase);
    }
    viewer.press("nothing(");
    viewer.expect(".matches", "No match");
}

#[test]
fn the_tables_and_the_sandwich_share_one_selection() {
    let viewer = Viewer::showing(STACKS, "tab=tree&t=drop-named.emit");
    viewer.expect_rows("main 100/0, parse 80/13.3, scan 53.3/53.3, parse 13.3/0, lex 20/0");
    viewer.click(".row:last-child .twisty", "");
    viewer.expect_rows("main 100/0, parse 80/13.3, scan 53.3/53.3, parse 13.3/0, lex 20/0, scan 20/20");
    viewer.press("i");
    viewer.expect_rows("scan 86.7/86.7, parse 66.7/0, lex 20/0, parse 13.3/13.3");
    viewer.expect(".row[aria-selected=true]", "lex");
    viewer.click(".row .twisty", "");
    viewer.expect_rows("scan 86.7/86.7, parse 13.3/13.3");

    viewer.press("4");
    viewer.expect_rows("scan 86.7/86.7, parse 80/13.3, main 100/0, lex 20/0");
    viewer.expect(".row[aria-selected=true]", "scan");
    viewer.click(".titles button", "Name");
    viewer.expect_rows("lex 20/0, main 100/0, parse 80/13.3, scan 86.7/86.7");
    viewer.click(".titles button", "Total");
    viewer.expect_rows("main 100/0, scan 86.7/86.7, parse 80/13.3, lex 20/0");

    viewer.press("5");
    let [left, top, width, height] = viewer.bounds("canvas[aria-label=Callers]", "");
    viewer.settle();
    viewer.hover((left + 0.95 * width, top + height - 30.0));
    viewer.expect(TOOLTIP, "lex");
    viewer.expect(TOOLTIP, "Total 20.0%");
    viewer.click(".row .label", "parse");
    viewer.expect_frame_of("Callees", 0.3, 1, "Total 53.3%");
}

#[test]
fn grouping_by_line_file_and_module() {
    let viewer = Viewer::showing(STACKS, "by=line");
    // `parse` is called from lines 3 and 4 of `main`.
    viewer.expect_frame(0.2, 1, "app.c:3");
    viewer.expect_frame(0.55, 1, "app.c:4");
    viewer.expect_frame(0.55, 2, "parse:12");
    viewer.press("g4");
    viewer.expect_rows("app.c 100/75, out.c 25/10, cmp.rs 10/10, [no module] 5/5, iter.rs 10/0");
    viewer.press("g");
    viewer.expect_rows("[no module] 100/90, core 10/10");
}

#[test]
fn the_graph_is_walked_by_keyboard_and_announced() {
    let viewer = Viewer::showing(STACKS, "");
    viewer.eval("document.querySelector('canvas[role]').focus()");
    for (key, spoken) in [
        (keys::DOWN, "main, total 100.0%"),
        (keys::DOWN, "parse, total 60.0%, self 10.0%"),
        (keys::LEFT, "lex, total 15.0%"),
        (keys::UP, "main,"),
    ] {
        viewer.press(key);
        viewer.wait(&format!("!!document.querySelector('#announcer')?.textContent.includes({spoken:?})"));
    }
    viewer.press("?");
    viewer.expect("dialog[open]", "Merge this function m");
}

#[test]
fn the_preview_stays_in_the_window_off_its_frame_and_can_be_pinned() {
    let viewer = Viewer::new();
    for (width, height) in [(400, 700), (2560, 1300), (1000, 520)] {
        viewer.resize(width, height, 1.0);
        viewer.show("demo.ember", "mine=1&panel=closed");
        assert_eq!(viewer.eval("document.documentElement.scrollWidth"), width);
        for (share, row) in [(0.02, 1), (0.9, 2), (0.6, 4)] {
            viewer.expect_frame(share, row, "bookworm.rs");
            let ((_, y), [left, top, wide, high]) = (viewer.frame(GRAPH, share, row), viewer.bounds(TOOLTIP, ""));
            assert!(left >= 0.0 && top >= 0.0 && left + wide <= width.into() && top + high <= height.into());
            assert!(top >= y + 10.0 || top + high <= y - 10.0);
        }
    }
    viewer.press(keys::SHIFT);
    viewer.click("[role=tooltip] .hot code", "seen.contains");
    viewer.eval("document.querySelector('[role=tooltip] .scrolling').scrollTop = 0");
    viewer.expect(TOOLTIP, "Bookworm invents a library");
    viewer.click("[role=tooltip] button", "Open");
    viewer.expect(".panel .hot", "seen.contains");
    viewer.wait("document.querySelector('.panel .file-heading a').href.startsWith('vscode://file/demo/bookworm.rs:')");

    viewer.show("demo.ember", "mine=1&panel=closed");
    viewer.stroke("touch", 0, &[viewer.frame(GRAPH, 0.6, 4)]);
    viewer.expect(".panel .full-name", "bookworm::vocabulary");
}

/// A `.cpuprofile` of 4 s at 1,000 Hz. `tick` runs for the first 200 ms of each second.
fn periodic() -> String {
    let node = |id: u32, name: &str, children: &[u32]| serde_json::json!({"id": id, "callFrame": {"functionName": name}, "children": children});
    let samples: Vec<_> = (0..4000).map(|ms| if ms % 1000 < 200 { 3 } else { 4 }).collect();
    let deltas: Vec<_> = (0..4000).map(|ms| ms.min(1) * 1000).collect();
    let nodes = [node(1, "(root)", &[2]), node(2, "main", &[3, 4]), node(3, "tick", &[]), node(4, "work", &[])];
    serde_json::json!({"nodes": nodes, "startTime": 0, "endTime": 4_000_000, "samples": samples, "timeDeltas": deltas})
        .to_string()
}

#[test]
fn time_order_the_heat_map_and_a_range_that_every_view_follows() {
    let viewer = Viewer::showing(&periodic(), "tab=time");
    viewer.expect_frame_of("Flame chart", 0.27, 1, "tick");
    viewer.expect(TOOLTIP, "Total 20.0% 800 ms 18.7–21.3% · 800 samples");
    viewer.expect(TOOLTIP, "from 1.00 s, for about 20");
    viewer.expect_frame_of("Flame chart", 0.4, 1, "work");

    let [left, top, width, _] = viewer.bounds(".track-plot", "");
    viewer.hover((left + 0.52 * width, top + 9.0));
    viewer.expect(TOOLTIP, "JavaScript tick main");
    viewer.stroke("mouse", 0, &[(left + 0.32 * width, top + 9.0), (left + 0.48 * width, top + 9.0)]);
    viewer.press("4");
    viewer.expect_rows("work 100/100, main 100/0");
    viewer.press(keys::BACKSPACE);
    viewer.press("M");
    viewer.expect(".totals", "4,000 samples");

    viewer.press(format!("6/tick{}", keys::ENTER));
    viewer.settle();
    let [left, top, width, height] = viewer.bounds(".heat-map canvas", "");
    let cell =
        |column: f64, row: f64| (left + (column + 0.5) / 4.0 * width, top + height - (row + 0.5) / 50.0 * height);
    for (point, phrase) in [(cell(2.0, 9.0), "2.180 s to 2.200 s: 20"), (cell(2.0, 10.0), "2.200 s to 2.220 s: 0")] {
        viewer.hover(point);
        viewer.expect(TOOLTIP, phrase);
    }
    viewer.stroke("mouse", 0, &[cell(1.0, 0.0), cell(1.0, 19.0)]);
    viewer.expect(".matches", "50.0% matched");
    viewer.expect(".totals", "400 samples");
}

#[test]
fn tracks_group_a_pool_and_pick_threads() {
    let viewer = Viewer::new();
    viewer.sandbox.build("shapes.c", "-g -ldl").shell("cp app other; gcc -O2 -g -shared -fPIC shapes.c -o late.so");
    viewer.sandbox.record("-- ./app family");
    let other = viewer.sandbox.report("profile.ember --thread other");
    viewer.show("profile.ember", "");
    viewer.expect(".track", "app 2 threads");
    viewer.click(".track .pick", "other");
    viewer.expect(".totals", &format!(" {} samples", other["samples"]));
    viewer.press("I");
    viewer.expect("dialog[open]", "./app family");
    viewer.expect("dialog[open]", "late.so names and lines");
}
