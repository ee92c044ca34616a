//! Source that has no checksum, and has moved on since the profile was taken.

use super::*;
use serde_json::json;

const SHOP: &str = "\
function weigh(cart) {
  return cart.reduce(add, 0);
}

const price =
  (cart) => {
    let sum = weigh(cart);
    for (const item of cart) sum += item.cost; // costly
    return sum;
  };
";
const ADDED: &str =
    "function note(cart) {\n  const entry = { cart };\n  entry.when = 0;\n  console.log(entry); // never ran\n}\n\n";

/// Of 100 samples, `weigh` has 30 on line 2. `price` calls it, and has 69 on line 8 and 1 on line 7. `main` only calls.
fn shop() -> Viewer {
    let node = |id: u32, name: &str, path: &str, [line, column]: [i32; 2], children: &[u32], ticks: &[[u32; 2]]| {
        let frame = json!({"functionName": name, "url": path, "lineNumber": line - 1, "columnNumber": column});
        let ticks = Vec::from_iter(ticks.iter().map(|[line, ticks]| json!({"line": line, "ticks": ticks})));
        json!({"id": id, "callFrame": frame, "children": children, "positionTicks": ticks})
    };
    let nodes = [
        node(1, "(root)", "", [0, -1], &[2], &[]),
        node(2, "main", "file:///build/run/index.js", [1, 13], &[3], &[[2, 1]]),
        node(3, "price", "file:///build/shop/index.js", [6, 2], &[4], &[[7, 1], [8, 68]]),
        node(4, "weigh", "file:///build/shop/index.js", [1, 14], &[], &[[2, 30]]),
    ];
    let samples = [vec![2], vec![3; 69], vec![4; 30]].concat();
    let viewer = Viewer::new();
    viewer.sandbox.write("shop.cpuprofile", json!({"nodes": nodes, "samples": samples}).to_string());
    viewer.sandbox.shell("mkdir -p right/shop right/run later/shop other/shop");
    viewer.sandbox.write("right/run/index.js", "function main() {\n  price([]);\n}\n");
    viewer.sandbox.write("right/shop/index.js", SHOP);
    viewer.sandbox.write("later/shop/index.js", SHOP.replace("const price", &format!("{ADDED}const price")));
    viewer.show("shop.cpuprofile", "tab=functions");
    viewer.click(".row .label", "price");
    viewer
}

/// The figures of the panel's lines, as `line: self total`.
#[track_caller]
fn expect_figures(viewer: &Viewer, figures: &str) {
    let script = "[...document.querySelectorAll('.panel .scrolling .line')].filter(line => line.querySelector('.cost[title]'))\
                  .map(line => line.querySelector('.line-number').innerText + ': ' + \
                  [...line.querySelectorAll('.cost')].map(cost => cost.innerText).join(' ')).join(', ')";
    viewer.wait("!!document.querySelector('.panel .scrolling .line')");
    viewer.wait(&format!("{script} == {figures:?}"));
}

#[test]
fn a_function_that_has_moved_gets_no_figures_until_a_better_text_takes_over() {
    let viewer = shop();
    viewer.drop_in("later");
    viewer.expect("[role=status]", "Stale: shop/index.js.");
    viewer.expect(".panel .trust", "stale");
    viewer.expect(".panel .stale-note", "price starts at column 3 of line 6");
    expect_figures(&viewer, "");
    viewer.click(".row .label", "weigh");
    viewer.expect(".panel .trust", "likely");
    expect_figures(&viewer, "2: 30.0%");
    viewer.sandbox.run("import shop.cpuprofile --source-root later -o later.ember").succeeds();
    let report = viewer.sandbox.report("later.ember");
    assert_eq!([&report.row("price")["source"], &report.row("weigh")["source"]], ["stale", "likely"]);

    viewer.drop_in("right");
    viewer.expect("[role=status]", "Added 1 source file and replaced 1.");
    expect_figures(&viewer, "2: 30.0%, 7: 1.0%, 8: 68.0%");
    viewer.drop_in("later");
    viewer.expect("[role=status]", "shop/index.js fits worse than the text that is there");
    expect_figures(&viewer, "2: 30.0%, 7: 1.0%, 8: 68.0%");
}

#[test]
fn a_text_can_be_replaced_and_removed_and_insisting_lasts_for_one_profile() {
    let viewer = shop();
    viewer.drop_in("right");
    viewer.expect(".panel .trust", "likely");
    viewer.sandbox.shell("cp later/shop/index.js any-name.js");
    // The browser's own chooser cannot be driven.
    viewer.eval("document.querySelector('#source-file').addEventListener('click', event => event.preventDefault())");
    viewer.click(".panel button", "Replace…");
    viewer.choose_file("#source-file", &viewer.sandbox.path("any-name.js"));
    viewer.expect(".panel .trust", "stale");
    viewer.click(".panel button", "Show them anyway");
    expect_figures(&viewer, "2: 30.0%, 7: 1.0%, 8: 68.0%");

    viewer.drop_files(&[&viewer.sandbox.path("shop.cpuprofile"), &viewer.sandbox.path("later")]);
    viewer.expect("[role=status]", "Stale: shop/index.js.");
    viewer.wait_painted(5);
    viewer.press("4");
    viewer.click(".row .label", "price");
    viewer.expect(".panel .stale-note", "Show them anyway");
    expect_figures(&viewer, "");

    viewer.click(".panel button", "Remove");
    viewer.expect(".panel .trust", "missing");
    viewer.expect(".panel .no-source", "Its text was removed.");
}

#[test]
fn a_format_without_call_lines_says_so_and_lists_the_callees() {
    let viewer = shop();
    viewer.drop_in("right");
    viewer.expect(".panel .trust", "likely");
    viewer.expect(".panel .hot", "// costly");
    viewer.click(".row .label", "main");
    viewer.expect(".panel .calls-without-line", "This format has no call lines");
    viewer.expect(".panel .calls-without-line button", "→ price 99.0%");
    viewer.expect(".panel .lines", "price([])");
    expect_figures(&viewer, "2: 1.0%");
    assert_eq!(viewer.texts(".panel .line-titles"), ["Self"]);
    viewer.expect_none(".panel .hot");
    viewer.click(".panel .calls-without-line button", "price");
    viewer.expect(".panel .figures", "Total 99.0%");
}

#[test]
fn a_text_that_nothing_could_check_is_not_called_likely() {
    let viewer = Viewer::showing("<module> (job.py:2) 7\n", "tab=functions");
    viewer.sandbox.write("job.py", "import shop\nshop.total += 1\nprint(1)\n");
    viewer.click(".row .label", "module");
    viewer.drop_in("job.py");
    viewer.expect(".panel .trust", "unchecked");
    expect_figures(&viewer, "2: 100.0% 100.0%");
}

#[test]
fn an_archive_of_other_source_is_called_that_and_a_folder_alone_asks_for_its_profile() {
    let viewer = shop();
    viewer.sandbox.shell("echo 'int x;' | tee a.c > b.c; python3 -m zipfile -c other.zip a.c b.c; python3 -m zipfile -c packed.zip shop.cpuprofile");
    viewer.drop_in("other.zip");
    viewer.expect("[role=status]", "Nothing in what was dropped has the name of a missing file.");
    viewer.expect_none("[role=alert]");
    viewer.drop_in("packed.zip");
    viewer.expect("h1", "packed.zip");

    viewer.visit(&viewer.site.url);
    viewer.drop_in("right");
    viewer.expect("[role=alert]", "Drop its profile first");
}

#[test]
fn a_host_that_hangs_is_shown_to_and_can_be_given_up() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let viewer = Viewer::new();
    viewer.sandbox.build("split.c", "-g").shell("rm split.c");
    viewer
        .sandbox
        .record(&format!("--repository http://{}/app --commit c0 -- ./app 0.2", silent.local_addr().unwrap()));
    viewer.show("profile.ember", "tab=functions");
    viewer.click(".row .label", "heavy");
    viewer.click(".panel button", "Fetch from");
    viewer.expect(".loading", "Waiting for 127.0.0.1");
    viewer.click(".loading button", "Cancel");
    viewer.expect("[role=status]", "Cancelled.");
    viewer.expect_none(".loading");
    viewer.expect(".panel .trust", "missing");
}
