//! Takes a file out of gzip, zstd, ZIP or a shared page, and refuses a bomb before it costs anything.

use super::{MOST_FILE_BYTES, OpenError, Unpacked, identify};
use crate::bundle::{self, BundleError, UnknownParts, archive};
use crate::text::{base_name, clip};
use std::cell::Cell;
use std::io::{self, Read};

pub const GZIP: &[u8] = b"\x1f\x8b";
pub const ZSTD: &[u8] = b"\x28\xb5\x2f\xfd";
const MOST_LAYERS: usize = 3;
/// Up to this size, any ratio is harmless.
const HARMLESS_BYTES: u64 = 64_000_000;
/// One sample repeated for ever deflates some 300 times, and a bomb 1,030.
const MOST_DEFLATE_RATIO: u64 = 800;
/// The stack copies of a tight loop shrink some 1,500 times, and a bomb 30,000.
const MOST_ZSTD_RATIO: u64 = 4000;

fn check_size(packed: u64, unpacked: u64, most_ratio: u64) -> Result<(), OpenError> {
    match unpacked {
        _ if unpacked > HARMLESS_BYTES && unpacked / most_ratio > packed => Err(OpenError::Bomb(most_ratio)),
        _ if unpacked > MOST_FILE_BYTES => Err(OpenError::TooLarge),
        _ => Ok(()),
    }
}

impl<'a> Unpacked<'a> {
    pub fn of(bytes: &'a [u8]) -> Result<Self, OpenError> {
        let (mut file, original_bytes) = (Self { bytes: bytes.into(), cut: None }, bytes.len() as u64);
        for layer in 0..=MOST_LAYERS {
            let (inner, cut) = match &*file.bytes {
                // Layers multiply their ratios, so all of them together are held to that of one.
                bytes if bytes.starts_with(GZIP) => gunzip(bytes, original_bytes)?,
                bytes if is_zstd(bytes) => unzstd(bytes, original_bytes)?,
                bytes if bundle::is_zip(bytes) => match only_profile(bytes, original_bytes)? {
                    Some(member) => (member, None),
                    None => return Ok(file),
                },
                bytes => match super::html::bundle_in(bytes) {
                    Some(bundle) => (bundle.ok_or(OpenError::Packing { packing: "HTML", offset: bytes.len() })?, None),
                    None => return Ok(file),
                },
            };
            (file.bytes, file.cut) = (inner.into(), file.cut.or(cut));
            if layer == MOST_LAYERS {
                break;
            }
        }
        Err(OpenError::Nested)
    }
}

/// The parts that this version cannot read, if the file is a bundle of a newer minor version in any packing.
pub fn unknown_parts(bytes: &[u8]) -> Option<UnknownParts> {
    if !may_hold_bundle(bytes) {
        return None;
    }
    UnknownParts::of(&Unpacked::of(bytes).ok()?.bytes)
}

/// Looks at only the first bytes inside gzip or zstd, so that a large file of another format is not unpacked twice.
fn may_hold_bundle(bytes: &[u8]) -> bool {
    let mut start = [0; 4];
    let is_read = if bytes.starts_with(GZIP) {
        flate2::read::MultiGzDecoder::new(bytes).read_exact(&mut start).is_ok()
    } else if bytes.starts_with(ZSTD) {
        ruzstd::decoding::StreamingDecoder::new(bytes).is_ok_and(|mut inside| inside.read_exact(&mut start).is_ok())
    } else {
        false
    };
    !is_read || bundle::is_zip(&start) || start.starts_with(b"<") || start.starts_with(GZIP) || is_zstd(&start)
}

pub fn is_zstd(bytes: &[u8]) -> bool {
    bytes.starts_with(ZSTD) || is_skippable_frame(bytes)
}

fn is_skippable_frame(bytes: &[u8]) -> bool {
    matches!(bytes, [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..])
}

/// Packed bytes, whose reader can be asked how far it is while a decoder holds it.
struct Input<'a> {
    all: &'a [u8],
    offset: Cell<usize>,
    original_bytes: u64,
}

impl Read for &Input<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.rest().read(buffer).inspect(|count| self.offset.set(self.offset.get() + count))
    }
}

impl<'a> Input<'a> {
    fn rest(&self) -> &'a [u8] {
        self.all.get(self.offset.get()..).unwrap_or_default()
    }

    /// Says whether the decoder came to a proper end.
    fn drain(&self, mut decoder: impl Read, unpacked: &mut Vec<u8>, most_ratio: u64) -> Result<bool, OpenError> {
        loop {
            match decoder.by_ref().take(1 << 20).read_to_end(unpacked) {
                Ok(0) => return Ok(true),
                Ok(_) => {
                    check_size(self.original_bytes.min(self.offset.get() as u64), unpacked.len() as u64, most_ratio)?
                }
                Err(_) => return Ok(false),
            }
        }
    }

    fn broken(&self, packing: &'static str) -> OpenError {
        OpenError::Packing { packing, offset: self.offset.get().min(self.all.len()) }
    }
}

/// With an error, the bytes are those before the file was cut.
type Layer = Result<(Vec<u8>, Option<OpenError>), OpenError>;

fn gunzip(all: &[u8], original_bytes: u64) -> Layer {
    let (input, mut unpacked) = (Input { all, offset: Cell::new(0), original_bytes }, Vec::new());
    let mut decoder = flate2::read::MultiGzDecoder::new(&input);
    let mut is_cut = false;
    let watched = Watched(|buffer: &mut [u8]| {
        decoder.read(buffer).inspect_err(|error| is_cut = error.kind() == io::ErrorKind::UnexpectedEof)
    });
    match input.drain(watched, &mut unpacked, MOST_DEFLATE_RATIO)? {
        true => Ok((unpacked, None)),
        false if is_cut => Ok((unpacked, Some(input.broken("gzip")))),
        false => Err(input.broken("gzip")),
    }
}

struct Watched<F>(F);

impl<F: FnMut(&mut [u8]) -> io::Result<usize>> Read for Watched<F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0(buffer)
    }
}

/// Any number of frames. `original_bytes` is the size of the file that these bytes came from.
pub fn unzstd(all: &[u8], original_bytes: u64) -> Layer {
    let (input, mut unpacked) = (Input { all, offset: Cell::new(0), original_bytes }, Vec::new());
    while is_zstd(input.rest()) {
        if let Some(&[_, _, _, _, a, b, c, d]) = input.rest().first_chunk().filter(|_| is_skippable_frame(input.rest()))
        {
            input.offset.set((input.offset.get() + 8).saturating_add(u32::from_le_bytes([a, b, c, d]) as usize));
            continue;
        }
        let mut decoder = ruzstd::decoding::StreamingDecoder::new(&input).map_err(|_| input.broken("zstd"))?;
        let is_whole = input.drain(&mut decoder, &mut unpacked, MOST_ZSTD_RATIO)?;
        let stated = decoder.decoder.get_checksum_from_data();
        if !is_whole || stated.is_some() && stated != decoder.decoder.get_calculated_checksum() {
            return Err(input.broken("zstd"));
        }
    }
    Ok((unpacked, None))
}

/// The one profile in a ZIP file; `None` if the ZIP file is a bundle.
fn only_profile(bytes: &[u8], original_bytes: u64) -> Result<Option<Vec<u8>>, OpenError> {
    let zip = archive::Reader::open(bytes)?;
    if bundle::is_bundle(&zip) {
        return Ok(None);
    }
    check_size(original_bytes, zip.inflated_bytes, MOST_DEFLATE_RATIO)?;
    let names: Vec<_> =
        zip.names().into_iter().filter(|name| !name.ends_with('/') && !base_name(name).starts_with('.')).collect();
    let mut found = Vec::new();
    for &name in &names {
        let member = zip.read(name, MOST_FILE_BYTES)?;
        let is_packed = member.starts_with(GZIP) || is_zstd(&member) || bundle::is_zip(&member);
        if names.len() == 1 || is_packed || identify(&member).is_ok() {
            found.push((name, member));
        }
    }
    match found.len() {
        0 => Err(BundleError::NotABundle.into()),
        1 => Ok(found.pop().map(|(_, member)| member.into_owned())),
        _ => Err(OpenError::Several(
            clip(&found.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", "), 200).into(),
        )),
    }
}
