use super::sources::Described;
use crate::assemble::enrich::enrich;
use crate::cli::load::Original;
use crate::cli::terminal;
use crate::os::Output;
use crate::os::files;
use crate::sources::{Finder, Options};
use anyhow::{Result, ensure};
use emberline_shared::bundle;
use emberline_shared::profile::{Caveat, CaveatKind, Module, Profile, SymbolLevel};
use emberline_shared::source::supply::is_wanted;
use emberline_shared::text::{base_name, units};
use std::path::{Path, PathBuf};

/// Add symbols and source to a bundle, on a machine that has them
///
/// Binaries are matched by build ID: those given, those at the recorded paths, build-ID folders and debuginfod.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  emberline enrich from-production.ember --binary ./app")]
pub struct Enrich {
    bundle: PathBuf,
    /// Where to write [default: over the bundle]
    #[arg(short, long, value_name = "OUT.ember")]
    output: Option<PathBuf>,
    /// An unstripped binary, a debug file or a folder of them; or a .NET assembly or PDB (repeatable)
    #[arg(long, value_name = "FILE|DIR")]
    binary: Vec<PathBuf>,
    #[command(flatten)]
    sources: Options,
}

impl Enrich {
    pub fn run(self) -> Result<()> {
        let bytes = files::read(&self.bundle)?;
        ensure!(
            self.output.is_some() || bundle::is_zip(&bytes) && self.bundle != *"-",
            "this is no bundle on disk, so it is not written over. Give -o OUT.ember"
        );
        let mut original = Original::parse(&self.bundle, &bytes)?;
        let mut finder = Finder::new(&self.sources)?;
        let output = Output::prepare(self.output.as_ref().unwrap_or(&self.bundle))?;
        let before = Completeness::of(&original.profile);
        for path in self.binary.iter().filter(|path| !path.is_dir()) {
            let described = Described::read(path)?;
            let is_its_build = |module: &Module| module.build_id.is_some() && module.build_id == described.build_id;
            if described.is_dotnet() {
                described.lend_to(&mut original.profile, &mut finder);
            } else if !original.profile.modules.rows().iter().any(is_its_build)
                && !take_on_trust(&mut original.profile, path, described.build_id.as_deref())
            {
                let path = path.display();
                terminal::warning(&format!("{path} is not used: no module of the bundle has its build ID."));
            }
        }
        let mut places = self.binary.clone();
        places.push(".".into());
        original.profile = enrich(original.profile, &places, &mut finder);
        self.sources.claims.store_in(&mut original.profile);
        output.write(|out| original.write_copy(out))?;

        let after = Completeness::of(&original.profile);
        let modules = units::counted(after.modules_with_lines.saturating_sub(before.modules_with_lines), "module");
        let files = units::counted(after.files_with_source.saturating_sub(before.files_with_source), "file");
        terminal::note(&format!("added lines for {modules}, and source for {files}."));
        note_modules_without_lines(&original.profile);
        Ok(())
    }
}

/// Gives a binary's build ID to the nameless modules of its file name that have none. Says whether there were any.
fn take_on_trust(profile: &mut Profile, binary: &Path, build_id: Option<&str>) -> bool {
    let name = binary.file_name().unwrap_or_default().to_string_lossy();
    let mut is_taken = false;
    for module in profile.modules.rows_mut() {
        let is_unknown = module.build_id.is_none() && module.symbols == Some(SymbolLevel::Unreadable);
        if is_unknown && base_name(&module.path) == name && build_id.is_some() {
            module.build_id = build_id.map(String::from);
            is_taken = true;
        }
    }
    if is_taken {
        let message = format!(
            "The profile has no build ID for {name}. Its names and lines are wrong if another build was given."
        );
        terminal::warning(&message);
        profile.meta.caveats.push(Caveat::of(CaveatKind::BuildUnchecked, message));
    }
    is_taken
}

struct Completeness {
    modules_with_lines: u64,
    files_with_source: u64,
}

impl Completeness {
    fn of(profile: &Profile) -> Self {
        let with_lines = profile.modules.rows().iter().filter(|module| module.symbols == Some(SymbolLevel::Lines));
        let with_source = profile.files.rows().iter().filter(|file| !is_wanted(file));
        Self { modules_with_lines: with_lines.count() as u64, files_with_source: with_source.count() as u64 }
    }
}

fn note_modules_without_lines(profile: &Profile) {
    const MOST_NAMED: usize = 5;
    // A name in brackets, such as `[vdso]`, is no file that the user could give.
    let lacks_lines = |module: &&Module| {
        module.symbols.is_some_and(|level| level < SymbolLevel::Lines) && !module.path.starts_with('[')
    };
    for module in profile.modules.rows().iter().filter(lacks_lines).take(MOST_NAMED) {
        let cure = match &module.build_id {
            Some(id) => format!("give --binary for build {id}"),
            None => "it has no build ID to match by".into(),
        };
        terminal::note(&format!("{} still has no lines: {cure}.", base_name(&module.path)));
    }
}
