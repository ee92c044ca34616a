//! One HTML file that holds the viewer and a bundle, and opens with no server and no network.
//!
//! Every file of the viewer is in a `<script data-file>` element, in gzip and Base64, where `page.js` finds it.
//! Those that the browser itself must read are also there as they are. So the page can share itself again.

use crate::text::{encoding::to_utf8, escape_html};
use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::{Digest, Sha256};
use std::io::{self, Write};

/// The lean worker would only save a download.
pub const VIEWER_FILES: [&str; 11] = [
    "icon.svg",
    "base.css",
    "layout.css",
    "source.css",
    "comparison.css",
    "emberline-viewer.js",
    "page.js",
    "emberline-viewer_bg.wasm",
    "worker.js",
    "worker-full.js",
    "worker-full_bg.wasm",
];
const PAGE_SCRIPTS: [&str; 2] = ["emberline-viewer.js", "page.js"];
/// It stands before all that is long. `page.js` comes last, so a file that is cut short never runs it.
const WHOLENESS_CHECK: &str = "addEventListener('DOMContentLoaded', () => { if (!globalThis.emberlineFile) \
    document.body.textContent = 'This Emberline profile is cut short, as by a download that broke off or a limit on \
    attachments. Ask for it again.'; });";
/// The name under which the page finds the bundle.
pub const PROFILE_FILE: &str = "shared.ember";
/// In Base64 it must fit the longest string that browsers have, 512 MB.
const MOST_BUNDLE_BYTES: usize = 350_000_000;

pub struct Page<'a> {
    pub name: &'a str,
    /// The view that it opens at.
    pub fragment: &'a str,
    pub bundle: &'a [u8],
    /// The contents of [`VIEWER_FILES`], in that order.
    pub viewer: &'a [Vec<u8>],
}

impl Page<'_> {
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        if self.bundle.len() > MOST_BUNDLE_BYTES {
            return Err(io::Error::other("a page holds a bundle of at most 350 MB. Send the bundle itself"));
        }
        let files = || VIEWER_FILES.into_iter().zip(self.viewer);
        // A browser hashes the text as it has read it, which is with plain line ends.
        let texts = |is_wanted: fn(&str) -> bool| {
            let wanted = files().filter(|(name, _)| is_wanted(name));
            Vec::from_iter(wanted.map(|(_, bytes)| String::from_utf8_lossy(bytes).replace("\r\n", "\n")))
        };
        let (styles, scripts) = (texts(|name| name.ends_with(".css")), texts(|name| PAGE_SCRIPTS.contains(&name)));
        let hashes = |texts: &[String]| {
            String::from_iter(
                texts.iter().map(|text| format!(" 'sha256-{}'", BASE64_STANDARD.encode(Sha256::digest(text)))),
            )
        };
        let script_hashes = hashes(&scripts) + &hashes(&[WHOLENESS_CHECK.into()]);
        let style_hashes = hashes(&styles);
        let (name, fragment) = (escape_html(self.name), escape_html(self.fragment));
        let icon = BASE64_STANDARD.encode(texts(|name| name == "icon.svg").concat());
        write!(
            out,
            r#"<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src 'wasm-unsafe-eval'{script_hashes}; worker-src blob:; connect-src data: https: http:; style-src{style_hashes}; img-src data: blob:; base-uri 'none'; form-action 'none'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="referrer" content="no-referrer">
<meta name="color-scheme" content="light dark">
<meta name="emberline-profile" content="{name}" data-view="{fragment}">
<title>{name} · Emberline</title>
<script>{WHOLENESS_CHECK}</script>
<link rel="icon" href="data:image/svg+xml;base64,{icon}">
"#
        )?;
        styles.iter().try_for_each(|style| writeln!(out, "<style>{style}</style>"))?;
        for (name, bytes) in files() {
            let mut packer = flate2::write::GzEncoder::new(Vec::new(), Default::default());
            packer.write_all(bytes)?;
            write_payload(out, name, "gzip", &packer.finish()?)?;
        }
        write_payload(out, PROFILE_FILE, "zip", self.bundle)?;
        writeln!(
            out,
            "</head>\n<body>\n<p class=\"starting\">This Emberline profile needs JavaScript and WebAssembly. Save it, and open it in a browser.</p>"
        )?;
        scripts.iter().try_for_each(|script| writeln!(out, "<script>{script}</script>"))?;
        writeln!(out, "</body>\n</html>")
    }
}

fn write_payload(out: &mut dyn Write, name: &str, packing: &str, bytes: &[u8]) -> io::Result<()> {
    writeln!(
        out,
        r#"<script type="application/{packing}" data-file="{name}">{}</script>"#,
        BASE64_STANDARD.encode(bytes)
    )
}

/// An attribute of the element that gives the name and the view of such a page, if this is one.
pub(crate) fn heading_attribute(bytes: &[u8], attribute: &str) -> Option<String> {
    bundle_in(bytes)?;
    let page = to_utf8(bytes);
    let page = String::from_utf8_lossy(&page);
    let (_, element) = page.split_once("<meta name=\"emberline-profile\"")?;
    let (_, rest) = element.split_once(&format!(" {attribute}=\""))?;
    let (escaped, _) = rest.split_once('"')?;
    Some(escaped.replace("&quot;", "\"").replace("&gt;", ">").replace("&lt;", "<").replace("&amp;", "&"))
}

/// The bundle in such a page, if this is one. `Some(None)` is a page that is cut short or damaged.
pub(super) fn bundle_in(bytes: &[u8]) -> Option<Option<Vec<u8>>> {
    let start = to_utf8(&bytes[..bytes.len().min(4096)]);
    memchr::memmem::find(&start, b"<meta name=\"emberline-profile\"")
        .filter(|_| start.trim_ascii_start().starts_with(b"<"))?;
    let (page, opening) = (to_utf8(bytes), format!("data-file=\"{PROFILE_FILE}\">"));
    let unpack = || {
        let rest = &page[memchr::memmem::find(&page, opening.as_bytes())? + opening.len()..];
        BASE64_STANDARD.decode(&rest[..memchr::memchr(b'<', rest)?]).ok()
    };
    Some(unpack())
}
