//! The viewer as a static site under a sub-path, in Chromium; and its main jobs in Firefox and WebKitGTK.

mod comparing;
mod corpus;
mod exchange;
mod extremes;
mod fit;
mod hosting;
mod keyboard;
mod main_job;
mod metrics;
mod reading;
mod real_shapes;
mod sharing;
mod source;
mod spans;
mod transforms;
mod views;
mod walk;

use emberline_tests::*;

const GRAPH: &str = "Flame graph";
const TOOLTIP: &str = "[role=tooltip]";

/// 1,000 in all. From the left, under `main`: emit 25%, lex 15%, parse 60%.
const STACKS: &str = "\
main (app.c:3);parse (app.c:10);scan (app.c:20) 400
main (app.c:3);parse (app.c:11);parse (app.c:10);scan (app.c:21) 100
main (app.c:4);parse (app.c:12) 100
main (app.c:5);emit (out.c:1);sum<u8> (out.c:7) 100
main (app.c:5);emit (out.c:1);sum<i8>_[i] 50
main (app.c:5);emit (out.c:2);core::iter::fold (/rustc/0/library/core/src/iter.rs:9);core::cmp::max (/rustc/0/library/core/src/cmp.rs:1) 100
main (app.c:6);lex (app.c:30);scan (app.c:20) 150
";

struct Viewer {
    browser: Browser,
    site: Site,
    sandbox: Sandbox,
}

impl std::ops::Deref for Viewer {
    type Target = Browser;

    fn deref(&self) -> &Browser {
        &self.browser
    }
}

impl Viewer {
    /// The site is the sandbox itself, so that `?profile=` reaches what a test writes there.
    fn new() -> Self {
        Self::with(|_| Browser::default())
    }

    fn in_firefox() -> Self {
        Self::with(|sandbox| Browser::firefox(&sandbox.path("")))
    }

    fn with(browser: fn(&Sandbox) -> Browser) -> Self {
        let sandbox = Sandbox::default();
        sandbox.run("site .").succeeds();
        Self { browser: browser(&sandbox), site: Site::serve(sandbox.path("")), sandbox }
    }

    fn showing(content: &str, fragment: &str) -> Self {
        let viewer = Self::new();
        viewer.sandbox.write("file", content);
        viewer.show("file", fragment);
        viewer
    }

    fn show(&self, file: &str, fragment: &str) {
        self.open(&format!("{}?profile={file}#{fragment}", self.site.url));
    }

    fn drop_in(&self, name: &str) {
        self.drop_file(&self.sandbox.path(name));
    }

    /// Picks the entry of a drop-down list that holds a phrase.
    #[track_caller]
    fn choose(&self, list: &str, phrase: &str) {
        self.expect(list, phrase);
        self.eval(&format!(
            "(list => (list.selectedIndex = [...list.options].findIndex(option => option.text.includes({phrase:?})), \
             list.dispatchEvent(new Event('change', {{bubbles: true}}))))(document.querySelector({list:?}))"
        ));
    }

    /// Hovers a frame of the flame graph, and expects a phrase in its card.
    #[track_caller]
    fn expect_frame(&self, share: f64, row: u32, phrase: &str) {
        self.expect_frame_of(GRAPH, share, row, phrase);
    }

    #[track_caller]
    fn expect_frame_of(&self, chart: &str, share: f64, row: u32, phrase: &str) {
        self.hover((1.0, 1.0));
        self.hover(self.frame(chart, share, row));
        self.expect(TOOLTIP, phrase);
    }

    /// Expects the rows of a table, each as `name total/self` in percent.
    #[track_caller]
    fn expect_rows(&self, rows: &str) {
        let script = "[...document.querySelectorAll('.rows .row')].map(row => row.querySelector('.label').textContent + ' ' + \
                      [...row.querySelectorAll('b')].map(share => parseFloat(share.textContent)).join('/')).join(', ')";
        let _ = (0..500).find(|_| {
            std::thread::sleep(std::time::Duration::from_millis(10));
            self.eval(script) == rows
        });
        assert_eq!(self.eval(script), rows);
    }
}

impl Drop for Viewer {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let name = std::thread::current().name().unwrap_or_default().replace("::", "-");
            let path = root().join(format!("target/failed-{name}.png"));
            // A second panic here would end the whole run.
            let _ = std::thread::scope(|threads| {
                threads
                    .spawn(|| {
                        self.browser.screenshot(&path);
                        eprintln!("the page is in {}; its console had {:?}", path.display(), self.browser.errors());
                    })
                    .join()
            });
        }
    }
}
