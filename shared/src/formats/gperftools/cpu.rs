//! The CPU profile, in words of the machine's size.
//!
//! ```text
//! 0 3 0 PERIOD 0                 the header, with the period in microseconds
//! COUNT DEPTH ADDRESS…           a stack, innermost first
//! 0 1 0                          the end, after which the mappings follow as text
//! ```

use super::{Locator, ORIGIN};
use crate::formats::Progress;
use crate::formats::binary::Reader;
use crate::profile::*;
use crate::text::encoding;

#[derive(Clone)]
struct Words<'a> {
    reader: Reader<'a>,
    size: u64,
    is_big_endian: bool,
}

impl Iterator for Words<'_> {
    type Item = u64;

    fn next(&mut self) -> Option<u64> {
        let bytes = self.reader.take(self.size)?.iter();
        let append = |word: u64, byte: &u8| word << 8 | u64::from(*byte);
        Some(if self.is_big_endian { bytes.fold(0, append) } else { bytes.rfold(0, append) })
    }
}

struct Sample {
    count: u64,
    addresses: Vec<u64>,
}

impl<'a> Words<'a> {
    /// The words after the header, and the period.
    fn after_header(bytes: &'a [u8]) -> Option<(Self, u64)> {
        for (size, is_big_endian) in [(8, false), (4, false), (8, true), (4, true)] {
            let mut words = Self { reader: Reader::at(bytes, 0), size, is_big_endian };
            if let [0, 3, 0, period_us @ (1..), 0] = Vec::from_iter(words.by_ref().take(5))[..] {
                return Some((words, period_us));
            }
        }
        None
    }

    /// With whether the end was found.
    fn samples(&mut self) -> (Vec<Sample>, bool) {
        let mut samples = Vec::new();
        while let (Some(count), Some(depth)) = (self.next(), self.next()) {
            let addresses = Vec::from_iter(self.by_ref().take(depth.try_into().unwrap_or(usize::MAX)));
            if addresses.len() as u64 != depth {
                break;
            } else if count == 0 && addresses == [0] {
                return (samples, true);
            }
            samples.push(Sample { count, addresses });
        }
        (samples, false)
    }
}

pub fn recognises(bytes: &[u8]) -> bool {
    Words::after_header(bytes).is_some()
}

pub(super) fn mappings(bytes: &[u8]) -> &[u8] {
    let Some((mut words, _)) = Words::after_header(bytes) else { return &[] };
    words.samples();
    words.reader.rest()
}

pub fn read(bytes: &[u8], _: Progress) -> Result<Profile, String> {
    let (mut words, period_us) = Words::after_header(bytes).ok_or("it lacks its header")?;
    let (samples, is_whole) = words.samples();
    if let Some(offset) =
        memchr::memchr(0, words.reader.rest()).filter(|&at| is_whole && at < words.reader.rest().len() - 1)
    {
        let offset = words.reader.offset + offset;
        return Err(format!("more follows its mappings at byte {offset}, as when files are concatenated"));
    }
    let mut builder = ProfileBuilder::new(ORIGIN);
    if !is_whole {
        let message = "The file is cut short, as when its program is killed. The last samples are missing, and so are \
                       the mappings, without which no address can be named.";
        builder.add_caveat(CaveatKind::CutShort, message);
    }
    let mut locator = Locator::new(&mut builder, &encoding::lenient(words.reader.rest()));
    let thread = builder.lone_thread("all");
    let cpu = Metric::sampled(MetricName::Cpu.as_str(), "nanoseconds", Weights::PerSample(period_us as f64 * 1e3));
    let mut stream = Stream::of_counts("cpu", vec![cpu, Metric::sample_count()]);
    let mut path = StackPath::default();
    for sample in samples {
        let mut frames = Vec::new();
        for (depth, address) in sample.addresses.into_iter().enumerate().rev() {
            // A caller is at its call, one byte before where that returns to.
            frames.push(locator.frame(&mut builder, address.wrapping_sub((depth > 0).into())));
        }
        stream.push_counted(thread, path.stack(&mut builder, frames.into_iter()), 0, sample.count, &[]);
    }
    builder.profile.streams.push(stream);
    locator.finish(&mut builder);
    Ok(builder.finish())
}
