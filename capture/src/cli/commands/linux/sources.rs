use crate::binaries::{self, Binary, Image, dotnet};
use crate::cli::terminal;
use crate::os::Output;
use crate::os::files;
use crate::sources::{Build, Finder, Options, Request};
use anyhow::{Context, Result, ensure};
use emberline_shared::formats::archives;
use emberline_shared::profile::{Profile, SourceFile};
use emberline_shared::source::links;
use emberline_shared::source::pdb::PortablePdb;
use emberline_shared::source::supply::is_wanted;
use emberline_shared::text::{hex, printable, units};
use std::io::Write;
use std::path::{Path, PathBuf};

/// Pack every source file that a binary's debug info names, for machines that have no source
///
/// The archive is a tar.zst in the layout that Parca takes. A file that changed after the build is left out.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  mkdir -p archives\n  emberline sources ./app -o archives/$(emberline buildid ./app).tar.zst"
)]
pub struct Sources {
    /// An ELF binary or debug file; or a .NET assembly, Portable PDB or .snupkg
    binary: PathBuf,
    /// Where to write [default: BUILD_ID.tar.zst]
    #[arg(short, long, value_name = "OUT.tar.zst")]
    output: Option<PathBuf>,
    /// Write nothing, and list each file with its trust, its link and (.NET) its lines of code
    #[arg(long, conflicts_with = "output")]
    list: bool,
    #[command(flatten)]
    options: Options,
}

/// Print the key by which a binary's source archive and debug info are found
#[derive(clap::Args)]
#[command(after_help = "Example:\n  emberline buildid ./app")]
pub struct BuildId {
    /// An ELF binary or debug file; or a .NET assembly or Portable PDB
    binary: PathBuf,
}

/// A binary of either kind.
pub struct Described {
    pub build_id: Option<String>,
    binary: Binary,
    pdbs: Vec<PortablePdb>,
    modified: Option<std::time::SystemTime>,
}

impl Described {
    pub fn read(path: &Path) -> Result<Self> {
        let modified =
            std::fs::metadata(path).with_context(|| format!("cannot read {}", path.display()))?.modified().ok();
        let image = Image::open(path).filter(|image| image.bytes.starts_with(b"\x7fELF"));
        let pdbs = match image {
            Some(_) => Vec::new(),
            None => {
                let bytes = files::read(path)?;
                ensure!(
                    dotnet::recognises(&bytes),
                    "{} is no ELF file, .NET assembly, Portable PDB or symbol package",
                    path.display()
                );
                dotnet::pdbs(path, &bytes).with_context(|| format!("cannot use {}", path.display()))?
            }
        };
        let build_id =
            image.as_ref().and_then(|image| image.build_id.clone()).or(pdbs.first().map(|pdb| pdb.guid.into()));
        let binary =
            Binary { path: std::path::absolute(path)?.to_string_lossy().into(), build_id, image, ..Binary::default() };
        Ok(Self { build_id: binary.build_id.as_deref().map(hex), binary, pdbs, modified })
    }

    pub fn is_dotnet(&self) -> bool {
        !self.pdbs.is_empty()
    }

    fn key(&self) -> Result<&str> {
        self.build_id.as_deref().with_context(|| {
            format!("{} has no build ID. Link it with -Wl,--build-id (Go: -ldflags=-B=gobuildid)", self.binary.path)
        })
    }

    /// Every file that its debug info names, with the text that is embedded there.
    fn files(&self, finder: &Finder) -> Vec<(SourceFile, Option<Vec<u8>>)> {
        let documents = self
            .pdbs
            .iter()
            .flat_map(|pdb| &pdb.documents)
            .map(|document| (document.described(), document.embedded.clone()));
        let named = binaries::all_files(&self.binary, finder.debug_search())
            .into_iter()
            .map(|file| (file.described(), file.embedded));
        documents.chain(named).collect()
    }

    fn complete(&self, profile: &mut Profile, requests: Vec<Request>, finder: &mut Finder) {
        let build = Build::of(&self.binary);
        finder.complete(profile, vec![(Build { built: build.built.or(self.modified), ..build }, requests)]);
    }

    /// Gives its checksums, links and text to the files of a profile that have the same paths.
    pub fn lend_to(&self, profile: &mut Profile, finder: &mut Finder) {
        let mut requests = Vec::new();
        for (file, embedded) in self.files(finder) {
            if let Some(id) =
                profile.files.ids().find(|&id| profile.files[id].path == file.path && is_wanted(&profile.files[id]))
            {
                profile.files[id] = file;
                requests.push((id, embedded));
            }
        }
        self.complete(profile, requests, finder);
    }

    /// The first and last line of a document that have code.
    fn lines_of(&self, path: &str) -> Option<(u32, u32)> {
        let points = self
            .pdbs
            .iter()
            .flat_map(|pdb| pdb.sequence_points.iter().filter(|point| pdb.documents[point.document].path == path));
        points.map(|point| (point.line, point.line)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
    }
}

impl BuildId {
    pub fn run(self) -> Result<()> {
        Ok(writeln!(std::io::stdout(), "{}", Described::read(&self.binary)?.key()?)?)
    }
}

impl Sources {
    pub fn run(self) -> Result<()> {
        let (described, mut finder, mut profile) =
            (Described::read(&self.binary)?, Finder::new(&self.options)?, Profile::default());
        let requests: Vec<_> =
            described.files(&finder).into_iter().map(|(file, embedded)| (profile.files.push(file), embedded)).collect();
        ensure!(
            !requests.is_empty(),
            "{} has no debug info that names any file. Build it with -g, or give --debug-dir",
            self.binary.display()
        );
        described.complete(&mut profile, requests, &mut finder);
        if self.list {
            for file in profile.files.rows() {
                let lines = described.lines_of(&file.path);
                let link = links::permalink(file, lines.map_or(1, |(first, _)| first)).unwrap_or_default();
                let lines = lines.map(|(first, last)| format!("{first}-{last}")).unwrap_or_default();
                writeln!(
                    std::io::stdout(),
                    "{}\t{}\t{lines}\t{}",
                    file.trust.word(),
                    printable(&file.path),
                    printable(&link)
                )?;
            }
            return Ok(());
        }
        let (usable, lacking): (Vec<_>, Vec<_>) = profile.files.rows().iter().partition(|file| !is_wanted(file));
        let texts: Vec<_> = usable
            .iter()
            .filter_map(|file| Some((&*file.path, profile.source_bytes(file.content.as_ref()?)?)))
            .collect();
        let (key, files) = (described.key()?, texts.iter().map(|(path, bytes)| (*path, &bytes[..])));
        let path = self.output.unwrap_or(format!("{key}.tar.zst").into());
        Output::prepare(&path)?.write(|out| out.write_all(&archives::pack_sources(key, files)?))?;
        terminal::note(&format!(
            "packed {} of build {key} into {}.",
            units::counted(texts.len() as u64, "source file"),
            path.display()
        ));
        if !lacking.is_empty() {
            terminal::warning(&format!(
                "{} more are missing or stale, and are left out; --list shows them.",
                lacking.len()
            ));
        }
        Ok(())
    }
}
