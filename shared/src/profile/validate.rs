//! Checks a profile once, at the door, so that analysis can index without fear.

use super::*;

/// Past this, `f64` no longer counts one by one.
const MOST_SAMPLES: u64 = 1 << 53;
/// Leaves room to square a sum of weights.
const MOST_WEIGHT: f64 = 1e150;
/// 146 years: leaves room to add two times.
const LATEST_NS: u64 = 1 << 62;

fn check(holds: bool, otherwise: &'static str) -> Result<(), &'static str> {
    if holds { Ok(()) } else { Err(otherwise) }
}

impl Profile {
    /// Says which rule of the model is broken, if one is.
    pub fn validate(&self) -> Result<(), &'static str> {
        let file_exists = |file: Option<FileId>| file.is_none_or(|file| self.files.has(file));
        for function in self.functions.rows() {
            let module_exists = function.module.is_none_or(|module| self.modules.has(module));
            check(
                self.strings.has(function.name) && file_exists(function.file) && module_exists,
                "a function refers to a name, file or module that is not there",
            )?;
        }
        check(
            self.frames.rows().iter().all(|frame| self.functions.has(frame.function) && file_exists(frame.file)),
            "a frame refers to a function or file that is not there",
        )?;
        check(
            self.stacks.iter().all(|(id, stack)| self.frames.has(stack.frame) && stack.parent < Some(id)),
            "a stack refers to a frame that is not there, or comes before its parent",
        )?;
        check(
            self.threads.rows().iter().all(|thread| self.processes.has(thread.process)),
            "a thread belongs to a process that is not there",
        )?;
        let is_whole = |call: &super::Call| {
            self.stacks.has(call.stack)
                && self.threads.has(call.thread)
                && (call.function as usize) < self.meta.calls.functions.len()
        };
        check(
            self.meta.calls.rows.iter().all(is_whole),
            "a call refers to a function, stack or thread that is not there",
        )?;
        for file in self.files.rows() {
            let sound = match &file.content {
                Some(hash) => self.sources.contains_key(hash) && file.trust != Trust::Missing,
                None => file.trust == Trust::Missing,
            };
            check(sound, "a file claims source text that is not there")?;
        }
        for instruction in &self.instructions {
            let Instruction { module, text, site, .. } = *instruction;
            check(
                self.modules.has(module) && self.strings.has(text) && self.stacks.has(site),
                "an instruction refers to a module, text or site that is not there",
            )?;
        }
        check(
            self.instructions.is_sorted_by_key(|instruction| (instruction.module, instruction.address)),
            "the instructions are out of order",
        )?;
        check(!self.metrics().is_empty(), "it has no metric")?;
        let mut units = foldhash::HashMap::default();
        let mut metrics = self.streams.iter().flat_map(|stream| &stream.metrics);
        check(
            metrics.all(|metric| *units.entry(&metric.name).or_insert(&metric.unit) == &metric.unit),
            "one metric has two units",
        )?;
        check(self.meta.duration_ns < Some(LATEST_NS), "its duration is out of range")?;
        self.streams.iter().try_for_each(|stream| self.validate_stream(stream))?;
        let counts = self.streams.iter().map(|stream| match &stream.counts {
            Counts::Each(counts) => counts.iter().copied().fold(0, u64::saturating_add),
            Counts::One | Counts::Unknown => stream.len() as u64,
        });
        check(counts.fold(0, u64::saturating_add) < MOST_SAMPLES, "the sample counts add up to more than 2^53")
    }

    fn validate_stream(&self, stream: &Stream) -> Result<(), &'static str> {
        let whole = |rows: usize| check(rows == stream.len(), "the columns of a stream differ in length");
        whole(stream.thread.len())?;
        check(
            stream.thread.iter().all(|&thread| self.threads.has(thread))
                && stream.stack.iter().all(|&stack| self.stacks.has(stack)),
            "a sample refers to a thread or stack that is not there",
        )?;
        if let Some(times) = &stream.time_ns {
            whole(times.len())?;
            check(times.is_sorted() && times.last() < Some(&LATEST_NS), "sample times are out of order or range")?;
        }
        if let Counts::Each(counts) = &stream.counts {
            whole(counts.len())?;
        }
        let is_change = self.meta.caveats.iter().any(|caveat| caveat.is(CaveatKind::NegativeValues));
        let may_be_negative =
            stream.holds_corrections() || is_change && stream.counts == Counts::Unknown && stream.time_ns.is_none();
        for metric in &stream.metrics {
            let weights = match &metric.weights {
                Weights::PerSample(weight) => std::slice::from_ref(weight),
                Weights::Each(weights) => whole(weights.len()).map(|()| weights)?,
            };
            check(
                (may_be_negative || weights.iter().all(|&weight| weight >= 0.0))
                    && weights.iter().map(|weight| weight.abs()).sum::<f64>() < MOST_WEIGHT / 1e16,
                "a weight is negative, not a number, or too large to add up",
            )?;
        }
        for label in &stream.labels {
            whole(label.values.len())?;
            check(
                label.values.iter().flatten().all(|&value| self.strings.has(value)),
                "a label refers to a string that is not there",
            )?;
        }
        Ok(())
    }
}
