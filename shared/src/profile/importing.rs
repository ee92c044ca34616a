//! Shorthands for building a profile from what other tools write.

use super::*;

/// A line or column counted from one; zero and below are how formats say "unknown".
pub fn line(number: i64) -> Option<Line> {
    Line::new(number.try_into().ok()?)
}

impl ProfileBuilder {
    /// A function that is defined in a file, which may be given as a `file:` URL or be empty.
    pub fn defined(&mut self, name: &str, path: &str, line: Option<Line>) -> Function {
        let path = crate::text::path_of_url(path);
        let file = (!path.is_empty()).then(|| self.file(&path));
        Function { file, line: file.and(line), ..self.named(name) }
    }

    /// A frame on a line of its function's own file.
    pub fn frame_in(&mut self, function: Function, line: Option<Line>) -> FrameId {
        let (file, line) = function.file.zip(line).unzip();
        let function = self.function(function);
        self.frame(Frame { file, line, ..Frame::of(function) })
    }

    /// Stands for code whose name is not known.
    pub fn nameless(&mut self, name: &str, module: Option<ModuleId>, space: Space) -> FunctionId {
        let function = Function { module, role: Role::Unresolved, space, ..self.named(name) };
        self.function(function)
    }

    /// Adds a caveat, unless the same one is there already.
    pub fn add_caveat(&mut self, kind: CaveatKind, message: impl Into<String>) {
        self.caveat(kind.as_str(), message);
    }

    /// Like [`Self::add_caveat`], for a kind of the caller's own.
    pub fn caveat(&mut self, kind: &str, message: impl Into<String>) {
        let caveat = Caveat::new(kind, message);
        if !self.profile.meta.caveats.contains(&caveat) {
            self.profile.meta.caveats.push(caveat);
        }
    }

    /// For times on a clock whose zero means nothing.
    pub fn start_at_first_sample(&mut self) {
        let streams = &mut self.profile.streams;
        let first = streams.iter().flat_map(|stream| stream.time_ns.iter().flatten()).min().copied().unwrap_or(0);
        streams.iter_mut().flat_map(|stream| stream.time_ns.iter_mut().flatten()).for_each(|time| *time -= first);
    }

    /// For formats that give files to frames alone. No function may be added afterwards.
    pub fn place_functions_by_their_frames(&mut self) {
        for frame in self.profile.frames.rows() {
            let file = &mut self.profile.functions[frame.function].file;
            *file = file.or(frame.file);
        }
    }
}

impl Stream {
    /// An empty stream, each of whose rows will stand for a number of samples.
    pub(crate) fn of_counts(event: &str, metrics: Vec<Metric>) -> Self {
        Self { counts: Counts::Each(Vec::new()), ..Self::new(event, metrics) }
    }

    /// An empty stream of sums that were measured whole. Each metric has a name and a unit.
    pub(crate) fn of_exact(event: &str, metrics: &[(&str, &str)]) -> Self {
        let metrics = metrics.iter().map(|(name, unit)| Metric { exact: true, ..Metric::each(name, unit) });
        Self { counts: Counts::Unknown, ..Self::new(event, metrics.collect()) }
    }

    /// As [`Self::push`]. The count is kept if the stream has one for each row.
    pub(crate) fn push_counted(&mut self, thread: ThreadId, stack: StackId, time_ns: u64, count: u64, weights: &[f64]) {
        self.push(thread, stack, time_ns, weights);
        if let Counts::Each(counts) = &mut self.counts {
            counts.push(count);
        }
    }
}

/// The last stack that was built, most of which the next one shares.
#[derive(Default)]
pub struct StackPath(Vec<(FrameId, StackId)>);

impl StackPath {
    /// `frames` are outermost first.
    pub fn stack(&mut self, builder: &mut ProfileBuilder, frames: impl Iterator<Item = FrameId>) -> StackId {
        let mut depth = 0;
        for frame in frames {
            if self.0.get(depth).is_none_or(|&(known, _)| known != frame) {
                self.0.truncate(depth);
                self.0.push((frame, builder.stack(self.0.last().map(|&(_, caller)| caller), frame)));
            }
            depth += 1;
        }
        depth.checked_sub(1).map_or_else(|| builder.no_stack(), |leaf| self.0[leaf].1)
    }
}

impl Profile {
    /// Makes the first metric that has any weight the default, and says so if that is another than it was.
    pub(crate) fn default_to_metric_with_data(&mut self) {
        let has_data = |name: &str| {
            self.streams_of(name).any(|(stream, metric)| (0..stream.len()).any(|row| stream.weight(metric, row) != 0.0))
        };
        let metrics = self.metrics();
        let Some(chosen @ 1..) = metrics.iter().position(|metric| has_data(&metric.name)) else { return };
        let name = metrics[chosen].name.clone();
        let message =
            format!("The file's default metric, {}, is zero everywhere, so it opens on {name}.", metrics[0].name);
        self.meta.caveats.push(Caveat::of(CaveatKind::DefaultMetricEmpty, message));
        self.make_default(&name);
    }

    /// The default is the first metric of the first stream.
    pub(crate) fn make_default(&mut self, name: &str) {
        for stream in &mut self.streams {
            stream.metrics.arrange_by_key(|metric| metric.name != name);
        }
        self.streams.arrange_by_key(|stream| stream.metrics.first().is_none_or(|metric| metric.name != name));
    }

    /// Weights are doubles, which past 2⁵³ no longer count one by one.
    pub fn note_rounded_sums(&mut self) {
        let sum = |metric: &Metric| {
            self.streams_of(&metric.name)
                .flat_map(|(stream, metric)| (0..stream.len()).map(|row| stream.weight(metric, row)))
                .sum::<f64>()
        };
        if self.metrics().into_iter().any(|metric| sum(metric) >= (1u64 << 53) as f64) {
            self.meta.caveats.push(Caveat::of(
                CaveatKind::RoundedSums,
                "The weights add up to 2^53 or more, so sums are rounded to 16 digits.",
            ));
        }
    }
}
