//! What real profiles have and the demo does not: depth, threads that share a CPU, waits, and other files beside them.

use super::*;
use emberline_shared::profile::*;

/// `copy` is called from three places, and has 80 of 400 under `read`, 60 under `plan` and 20 under `write`.
const SHARED_LEAF: &str =
    "main;read;copy 80\nmain;read 100\nmain;plan;plan;copy 60\nmain;plan 120\nmain;write;copy 20\nmain;write 20\n";

fn panel_total(viewer: &Viewer, figure: &str) {
    viewer.expect(".panel .figures", &format!("Total {figure}"));
}

#[test]
fn names_keep_their_room_at_any_depth_and_a_hit_stays_open() {
    let chain =
        |depth: usize| Vec::from_iter((0..=depth).map(|level| format!("level_{level}_of_the_parser"))).join(";");
    let stacks: String = (0..120).map(|depth| format!("{};leaf_{depth} 1\n", chain(depth))).collect();
    let viewer = Viewer::showing(&stacks, "tab=tree");
    for width in [1920, 1280, 400] {
        viewer.resize(width, 800, 1.0);
        viewer.show("file", "tab=tree&search=level_100_");
        viewer.press(format!("/{}", keys::ENTER));
        viewer.expect(".row[aria-selected=true]", "level_100_");
        viewer.wait(
            "[...document.querySelectorAll('.row .label')].every(label => label.scrollWidth <= label.clientWidth)",
        );
    }
    viewer.resize(1280, 800, 1.0);
    let rows = viewer.eval("document.querySelector('.table').ariaRowCount");
    viewer.click(".row .label", "level_98_");
    viewer.expect(".row[aria-selected=true]", "level_98_");
    viewer.reload();
    viewer.expect(".row[aria-selected=true]", "level_98_");
    assert_eq!(viewer.eval("document.querySelector('.table').ariaRowCount"), rows);
}

#[test]
fn a_match_without_cost_of_its_own_has_a_row_in_the_inverted_tree() {
    let viewer = Viewer::showing(SHARED_LEAF, "tab=tree&inverted=1");
    viewer.press(format!("/main{}", keys::ENTER));
    viewer.expect(".matches", "1/1");
    viewer.expect(".row[aria-selected=true]", "main");
}

#[test]
fn a_selected_function_keeps_what_the_transforms_leave_it() {
    let viewer = Viewer::showing(SHARED_LEAF, "tab=functions");
    viewer.click(".row .label", "copy");
    panel_total(&viewer, "40.0% 160");
    let selected = viewer.eval("location.hash.slice(1)").as_str().unwrap().to_string();
    for paths in ["-all", "-down"] {
        for (transform, left) in [("drop-named.read", "36.4% 80"), ("focus-named.write", "50.0% 20")] {
            viewer.show("file", &format!("{}&t={transform}", selected.replace("-all", paths)));
            panel_total(&viewer, left);
            viewer.expect(".panel .facts", "all call paths");
            viewer.expect(".row[aria-selected=true]", "copy");
        }
    }
}

#[test]
fn the_sandwich_is_always_of_a_row_of_its_table_and_has_room_on_a_phone() {
    let viewer = Viewer::showing(SHARED_LEAF, "tab=sandwich");
    viewer.click(".row .label", "plan");
    viewer.expect_frame_of("Callees", 0.5, 0, "plan");
    let selected = viewer.eval("location.hash.slice(1)").as_str().unwrap().to_string();
    viewer.show("file", &format!("{selected}&t=merge-named.plan"));
    viewer.expect(".row[aria-selected=true]", "main");
    viewer.expect_frame_of("Callees", 0.5, 0, "Total 100.0% 400");
    viewer.press("/wri");
    viewer.expect_rows("write 10/5");
    viewer.expect_frame_of("Callees", 0.5, 0, "Total 10.0% 40");
    viewer.resize(400, 700, 1.0);
    viewer.wait("[...document.querySelectorAll('.half .chart')].every(half => half.clientHeight >= 140)");
}

/// Two threads take turns of 4 ms on one CPU for a second, in `crunch`. Then `left` waits 500 ms for a lock, and
/// `right` 100 ms for a pipe.
fn sharing_a_cpu() -> Viewer {
    const MS: u64 = 1_000_000;
    let mut builder = ProfileBuilder::new("test");
    let process = builder.process(Some(1), "app");
    let threads = [(2, "left"), (3, "right")].map(|(tid, name)| builder.thread(process, Some(tid), name));
    let [crunch, rest] = ["crunch", "rest"].map(|name| {
        let function = builder.named(name);
        let frame = builder.frame_in(function, None);
        builder.stack(None, frame)
    });
    let mut cpu = Stream::new("cpu-clock", vec![Metric::each("cpu", "nanoseconds")]).timed(true);
    for ms in 0..1000 {
        cpu.push(threads[ms as usize / 4 % 2], crunch, ms * MS, &[MS as f64]);
    }
    let mut waits =
        Stream::new("waits", vec![Metric { exact: true, ..Metric::each("off-cpu", "nanoseconds") }]).timed(true);
    for (thread, ms, class) in [(threads[0], 500, "lock"), (threads[1], 100, "pipe")] {
        waits.push(thread, rest, 1001 * MS, &[(ms * MS) as f64]);
        waits.label_last("wait", builder.string(class));
    }
    builder.profile.streams = vec![cpu, waits];
    let viewer = Viewer::new();
    let mut bytes = Vec::new();
    emberline_shared::bundle::write(&builder.finish(), &mut bytes).unwrap();
    viewer.sandbox.write("two.ember", bytes);
    viewer
}

#[test]
fn time_order_bridges_slices_and_counts_only_its_thread() {
    let viewer = sharing_a_cpu();
    viewer.show("two.ember", "tab=time&search=crunch");
    viewer.expect_frame_of("Flame chart", 0.3, 0, "from 0 ms, for about 99");
    viewer.expect(TOOLTIP, "Total 100.0% 500 ms");
    viewer.expect(".totals", "500 ms cpu");
    viewer.press(keys::DOWN);
    panel_total(&viewer, "100.0% 500 ms");
    viewer.show("two.ember", "tab=time&range=0_40000000");
    viewer.expect_frame_of("Flame chart", 0.05, 0, "for about 4.00 ms");
}

#[test]
fn shares_of_tracks_and_labels_follow_the_filter_and_the_next_metric_drops_the_label() {
    let viewer = sharing_a_cpu();
    viewer.show("two.ember", "metric=off-cpu");
    viewer.expect(".pick", "left tid 2 83.3% | right tid 3 16.7%");
    viewer.expect(".legend.waits", "lock");
    viewer.show("two.ember", "metric=off-cpu&range=1001000000_1201000000");
    viewer.expect(".pick", "left tid 2 66.7% | right tid 3 33.3%");
    viewer.expect("#label", "wait: pipe (33.3%)");
    let report = viewer.sandbox.report("two.ember --metric off-cpu --from 1.001 --to 1.201");
    assert_eq!(report["labels"][1]["share_percent"].as_f64().map(f64::round), Some(33.0));

    viewer.choose("#label", "lock");
    viewer.expect(".pick", "left tid 2 100.0% | right tid 3 0.0%");
    viewer.press("M");
    viewer.wait("!location.hash.includes('label')");
    viewer.click(".pick", "right");
    viewer.expect(".breadcrumbs", "right (3)");
}

#[test]
fn no_cell_of_the_heat_map_holds_more_waiting_than_time() {
    let viewer = sharing_a_cpu();
    viewer.show("two.ember", "tab=heat&metric=off-cpu&threads=0");
    viewer.press(keys::RIGHT.to_string().repeat(11));
    viewer.expect(TOOLTIP, "1.000 s to 1.002 s: 1.00 ms");
    viewer.press(keys::UP);
    viewer.expect(TOOLTIP, "1.002 s to 1.004 s: 2.00 ms");
}

#[test]
fn a_view_belongs_to_one_profile() {
    let viewer = Viewer::showing(STACKS, "tab=functions");
    viewer.sandbox.write("second", SHARED_LEAF);
    viewer.click(".row .label", "parse");
    viewer.press("f");
    viewer.expect_rows("scan 83.3/83.3, parse 100/16.7");
    viewer.drop_in("second");
    viewer.expect("h1", "second");
    viewer.expect_none(".breadcrumbs");
    viewer.back();
    viewer.expect("h1", "file");
    viewer.expect_rows("scan 83.3/83.3, parse 100/16.7");
    let link = viewer.eval("location.hash.slice(1)").as_str().unwrap().to_string();

    // The same address, with a new recording behind it.
    viewer.sandbox.write("file", SHARED_LEAF);
    viewer.reload();
    viewer.expect("[role=status]", "a view of another profile");
    viewer.expect_frame(0.5, 1, "Total 100.0% 400");
    viewer.sandbox.run(&format!("report file --view {link}")).fails(1, "another profile");

    viewer.sandbox.write("first", STACKS);
    viewer.visit(&format!("{}#{link}", viewer.site.url));
    viewer.drop_in("first");
    viewer.expect_rows("scan 83.3/83.3, parse 100/16.7");
    viewer.reload();
    viewer.drop_in("second");
    viewer.expect_frame(0.5, 1, "Total 100.0% 400");
}

#[test]
fn the_address_follows_under_a_path_that_starts_with_two_slashes() {
    let viewer = Viewer::showing(STACKS, "");
    viewer.eval("history.replaceState(history.state, '', location.origin + '/' + location.pathname + location.search)");
    viewer.press("4");
    viewer.wait("location.pathname.startsWith('//') && location.hash == '#tab=functions'");
}

#[test]
fn the_legend_of_a_signed_metric_explains_its_colours_and_widths() {
    let mut builder = ProfileBuilder::new("test");
    let thread = builder.lone_thread("main");
    let mut stream = Stream::new("heap", vec![Metric::each("inuse_space", "bytes")]);
    stream.counts = Counts::Unknown;
    for (name, bytes) in [("fill", 3000.0), ("drain", -1000.0)] {
        let function = builder.named(name);
        let frame = builder.frame_in(function, None);
        stream.push(thread, builder.stack(None, frame), 0, &[bytes]);
    }
    builder.profile.streams.push(stream);
    builder.profile.meta.caveats.push(Caveat::of(CaveatKind::NegativeValues, "It has losses."));
    let mut bundle = Vec::new();
    emberline_shared::bundle::write(&builder.finish(), &mut bundle).unwrap();
    let viewer = Viewer::new();
    viewer.sandbox.write("delta.ember", bundle);
    viewer.show("delta.ember", "");
    viewer.expect(".stage .legend", "Grown Stayed the same Shrunk Widths are gains plus losses.");
    // The loss has the first quarter of the width.
    viewer.expect_frame(0.22, 1, "drain");
    viewer.expect_frame(0.28, 1, "fill");
}

#[test]
fn a_graph_that_nearly_fits_opens_at_its_root_and_bytes_are_not_called_time() {
    let library = Vec::from_iter((0..12).map(|level| format!("std::rt::step{level}"))).join(";");
    let viewer = Viewer::showing(&format!("{library};main (app.c:1) 5\n"), "");
    let room = viewer.eval("innerHeight - document.querySelector('.chart-scroller').clientHeight").as_u64().unwrap();
    viewer.resize(1400, room as u32 + 14 * 20 - 7, 1.0);
    viewer.show("file", "");
    assert_eq!(viewer.eval("document.querySelector('.chart-scroller').scrollTop"), 0);

    viewer.sandbox.build("allocate.c", "-g").record("--memory -- ./app");
    viewer.show("profile.ember", "metric=allocated");
    viewer.expect(".stage .legend", "Self bytes in");
}
