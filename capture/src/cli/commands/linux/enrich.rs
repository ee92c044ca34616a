use super::sources::Described;
use crate::cli::load;
use crate::cli::terminal;
use crate::os::Output;
use crate::os::files;
use crate::sources::{Finder, Options};
use anyhow::{Result, ensure};
use emberline_shared::bundle;
use emberline_shared::profile::{Profile, SymbolLevel};
use emberline_shared::source::supply::is_wanted;
use emberline_shared::text::{base_name, units};
use std::path::PathBuf;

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
        let (mut profile, mut finder) = (load::parse(&self.bundle, &bytes)?, Finder::new(&self.sources)?);
        let output = Output::prepare(self.output.as_ref().unwrap_or(&self.bundle))?;
        let before = progress(&profile);
        for path in self.binary.iter().filter(|path| !path.is_dir()) {
            let described = Described::read(path)?;
            if described.is_dotnet() {
                described.lend_to(&mut profile, &mut finder);
            } else if !profile
                .modules
                .rows()
                .iter()
                .any(|module| module.build_id.is_some() && module.build_id == described.build_id)
            {
                terminal::warning(&format!(
                    "{} is not used: no module of the bundle has its build ID.",
                    path.display()
                ));
            }
        }
        let near = self.binary.iter().cloned().chain([".".into()]).collect::<Vec<_>>();
        let profile = crate::assemble::enrich::enrich(profile, &near, &mut finder);
        output.write(|out| bundle::write(&profile, out))?;
        let after = progress(&profile);
        let [modules, files] = [(0, "module"), (1, "file")]
            .map(|(index, noun)| units::counted(after[index].saturating_sub(before[index]) as u64, noun));
        terminal::note(&format!("added lines for {modules}, and source for {files}."));
        let lacking = profile.modules.rows().iter().filter(|module| {
            module.symbols.is_some_and(|level| level < SymbolLevel::Lines) && !module.path.starts_with('[')
        });
        for module in lacking.take(5) {
            let id = module
                .build_id
                .as_deref()
                .map_or("it has no build ID to match by".into(), |id| format!("give --binary for build {id}"));
            terminal::note(&format!("{} still has no lines: {id}.", base_name(&module.path)));
        }
        Ok(())
    }
}

/// The modules with lines, and the files with usable source.
fn progress(profile: &Profile) -> [usize; 2] {
    let with_lines = profile.modules.rows().iter().filter(|module| module.symbols == Some(SymbolLevel::Lines));
    [with_lines.count(), profile.files.rows().iter().filter(|file| !is_wanted(file)).count()]
}
