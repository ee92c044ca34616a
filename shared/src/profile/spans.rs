//! Spans: named stretches of time on a thread, such as requests.
//!
//! The released [`Profile`] cannot gain a table, so they are the rows of a stream with the metric `spans`. A row lasts
//! for its weight, and its only frame has its name. A choice of spans travels as a label under a key of its own.

use super::*;
use foldhash::HashMap;

pub(crate) const SPANS_KEY: &str = "emberline.spans";

/// Some of the spans of one name. A filter that has it keeps what their threads did meanwhile.
#[derive(Clone, Debug, PartialEq)]
pub struct SpanChoice {
    pub name: String,
    pub part: SpanPart,
}

#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum SpanPart {
    All,
    /// So many in ten thousand, and at least one.
    Slowest(u32),
    /// The middle half, by duration.
    Typical,
    /// Those that last at least the first number of nanoseconds, and less than the second.
    Lasting(u64, u64),
    /// The one that starts at this nanosecond. Any other that does comes with it.
    Starting(u64),
}

impl SpanChoice {
    /// Reads what [`Display`](std::fmt::Display) writes: a part, a colon and a name.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let (part, name) = text.split_once(':')?;
        let part = match part.split_once('_') {
            None if part == "all" => SpanPart::All,
            None if part == "typical" => SpanPart::Typical,
            None => return None,
            Some(("slowest", share)) => SpanPart::Slowest(share.parse().ok()?),
            Some(("at", start)) => SpanPart::Starting(start.parse().ok()?),
            Some((least, most)) => SpanPart::Lasting(least.parse().ok()?, most.parse().ok()?),
        };
        Some(Self { name: name.into(), part })
    }

    /// In words, such as `The slowest 5% of handle_request`.
    pub fn describe(&self) -> String {
        let name = crate::text::clip(&self.name, 80);
        match self.part {
            SpanPart::All => format!("During {name}"),
            SpanPart::Slowest(share) => format!("The slowest {}% of {name}", f64::from(share) / 100.0),
            SpanPart::Starting(start) => format!("The {name} at {}", crate::text::units::duration(start as f64)),
            SpanPart::Typical => format!("The middle half of {name}"),
            SpanPart::Lasting(least, most) => {
                format!("{name} that last {}", crate::text::units::time_range(least as f64, most as f64))
            }
        }
    }
}

impl std::fmt::Display for SpanChoice {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self.part {
            SpanPart::All => write!(out, "all")?,
            SpanPart::Slowest(share) => write!(out, "slowest_{share}")?,
            SpanPart::Starting(start) => write!(out, "at_{start}")?,
            SpanPart::Typical => write!(out, "typical")?,
            SpanPart::Lasting(least, most) => write!(out, "{least}_{most}")?,
        }
        write!(out, ":{}", self.name)
    }
}

/// Gathers spans into their stream.
pub struct SpanWriter {
    stream: Stream,
    frames: HashMap<String, FrameId>,
}

impl Default for SpanWriter {
    fn default() -> Self {
        let metric = Metric { exact: true, ..Metric::each(MetricName::Spans.as_str(), "nanoseconds") };
        let stream = Stream { counts: Counts::Unknown, ..Stream::new("spans", vec![metric]).timed(true) };
        Self { stream, frames: HashMap::default() }
    }
}

impl SpanWriter {
    pub fn add(&mut self, builder: &mut ProfileBuilder, name: &str, thread: ThreadId, time_ns: std::ops::Range<u64>) {
        if !self.frames.contains_key(name) {
            let function = builder.named(name);
            self.frames.insert(name.into(), builder.frame_in(function, None));
        }
        self.add_named_by(builder, self.frames[name], thread, time_ns);
    }

    pub(crate) fn add_named_by(
        &mut self,
        builder: &mut ProfileBuilder,
        frame: FrameId,
        thread: ThreadId,
        time_ns: std::ops::Range<u64>,
    ) {
        let duration_ns = time_ns.end.saturating_sub(time_ns.start);
        self.stream.push(thread, builder.stack(None, frame), time_ns.start, &[duration_ns as f64]);
    }

    /// `None` if there are no spans.
    pub fn into_stream(self) -> Option<Stream> {
        (!self.stream.is_empty()).then_some(self.stream)
    }
}
