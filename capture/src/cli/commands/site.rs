use crate::cli::load::Original;
use crate::cli::terminal;
use crate::cli::viewer;
use crate::os::files;
use crate::sources::claims::Claims;
use anyhow::Result;
use emberline_shared::query::{Query, Session, StatusQuery};
use emberline_shared::text::{clip, escape_html, units};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

const PROFILES: &str = "profiles";

/// Write the viewer as a static site, with an index of some profiles
///
/// It works under any path of any web server, with no special headers, and offline after one visit.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  emberline site public profile.ember")]
pub struct Site {
    /// The folder to write into; it is made if need be
    dir: PathBuf,
    /// Profiles to publish, in any format, with all that they hold
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    claims: Claims,
}

impl Site {
    pub fn run(self) -> Result<()> {
        // All are read before anything is written, so that one bad file leaves an older site as it was.
        let mut bundles = BTreeMap::new();
        let mut index = String::new();
        for path in &self.files {
            let mut original = Original::open(path)?;
            self.claims.store_in(&mut original.profile);
            let mut bytes = Vec::new();
            original.write_copy(&mut bytes)?;
            let name = free_name(path, |name| bundles.keys().any(|taken: &String| taken.eq_ignore_ascii_case(name)));
            index += &entry(path, &name, original.into_session(None));
            bundles.insert(name, bytes);
        }
        let folder = self.dir.join(PROFILES);
        files::create_folder(if bundles.is_empty() { &self.dir } else { &folder })?;
        bundles.iter().try_for_each(|(name, bytes)| files::write(&folder.join(name), bytes))?;
        for &(name, bytes) in viewer::FILES.iter().filter(|(name, _)| *name != viewer::PAGE_NAME) {
            files::write(&self.dir.join(name), bytes)?;
        }
        let page = String::from_utf8_lossy(viewer::file(viewer::PAGE_NAME).unwrap_or_default());
        files::write(&self.dir.join(viewer::PAGE_NAME), page.replacen("</head>", &(index + "</head>"), 1).as_bytes())?;

        let listed = units::counted(bundles.len() as u64, "profile");
        let content = if bundles.is_empty() { "the viewer".into() } else { format!("the viewer and {listed}") };
        terminal::note(&format!("wrote {content} to {}. Serve that folder with any web server.", self.dir.display()));
        if !bundles.is_empty() {
            terminal::note("whoever can reach it can read their source. `emberline redact` takes that out first.");
        }
        let present = std::fs::read_dir(&folder).into_iter().flatten().flatten();
        for left in present.filter(|entry| !bundles.contains_key(&*entry.file_name().to_string_lossy())) {
            terminal::warning(&format!(
                "{} is not listed, but is still published. Remove it by hand.",
                left.path().display()
            ));
        }
        Ok(())
    }
}

/// Some hosts hide a file whose name starts with a dot or an underscore.
fn free_name(path: &Path, is_taken: impl Fn(&str) -> bool) -> String {
    let name = files::plain_name(path);
    let stem = Some(name.trim_end_matches(".ember").trim_start_matches(['.', '_'])).filter(|stem| !stem.is_empty());
    let stem = stem.unwrap_or("profile");
    let numbered = |number| if number == 1 { format!("{stem}.ember") } else { format!("{stem}-{number}.ember") };
    (1..).map(numbered).find(|name| !is_taken(name)).unwrap_or(name.clone())
}

/// What the page makes one row of its index from.
fn entry(path: &Path, name: &str, mut session: Session) -> String {
    let status = StatusQuery(Default::default()).answer(&mut session);
    let (meta, scale) = (&session.profile.meta, &status.scale);
    let figures = match meta.sides {
        Some(_) => "a comparison".into(),
        None => format!("{} {} · {}", scale.amount(scale.support.total), scale.metric, status.quality.headline()),
    };
    let title = path.file_name().unwrap_or_default().to_string_lossy();
    let [title, command, figures] = [&*title, &meta.title(), &figures].map(|text| escape_html(&clip(text, 200)));
    format!(
        r#"  <link rel="item" href="?profile={PROFILES}/{name}" title="{title}" data-command="{command}" data-figures="{figures}">"#
    ) + "\n  "
}
