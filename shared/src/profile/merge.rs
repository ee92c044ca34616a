//! Adds profiles up, whatever formats they came from.

use super::*;
use crate::sorting::Arrange;
use crate::text::units;
use foldhash::HashMap;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum MergeError {
    #[error(
        "it measures {found}, which cannot be added to {wanted}. If all the files share a metric, name it with --metric"
    )]
    Units { wanted: String, found: String },
    #[error("it has no metric named {0}")]
    NoMetric(String),
}

/// Takes profiles one at a time, and lays them one after another in time.
#[derive(Default)]
pub struct Merger {
    builder: ProfileBuilder,
    /// Name and unit of the metrics that every profile so far has had, the default first.
    metrics: Vec<(String, String)>,
    dropped: std::collections::BTreeSet<String>,
    files: HashMap<(String, Option<String>), FileId>,
    modules: HashMap<(String, Option<String>), ModuleId>,
    elapsed_ns: u64,
}

/// What a value in one unit is to be multiplied by, to be in another.
pub fn conversion(from: &str, to: &str) -> Option<f64> {
    let is_count = |unit: &str| ["count", "samples", "none"].contains(&unit);
    let times = units::nanoseconds_in(from).zip(units::nanoseconds_in(to));
    times.map(|(from, to)| from / to).or((from == to || is_count(from) && is_count(to)).then_some(1.0))
}

/// Where the rows of one profile are in another.
pub struct Adopted {
    pub stacks: Table<StackId, StackId>,
    pub threads: Table<ThreadId, ThreadId>,
}

impl Merger {
    /// `metric` is to be the default; without it, the default metrics are added up, whatever they are called.
    pub fn add(&mut self, mut profile: Profile, metric: Option<&str>) -> Result<(), MergeError> {
        let mut own: Vec<_> =
            profile.metrics().iter().map(|metric| (metric.name.clone(), metric.unit.clone())).collect();
        if let Some(name) = metric {
            let at =
                own.iter().position(|(known, _)| known == name).ok_or_else(|| MergeError::NoMetric(name.into()))?;
            own[..=at].rotate_right(1);
        }
        let is_first = self.metrics.is_empty();
        if is_first {
            self.metrics.clone_from(&own);
        }
        let namesake = |(name, unit): &(String, String)| {
            own.iter().find(|other| other.0 == *name && conversion(&other.1, unit).is_some())
        };
        let default = namesake(&self.metrics[0]).filter(|other| other.0 != "samples").unwrap_or(&own[0]);
        if conversion(&default.1, &self.metrics[0].1).is_none() {
            let [wanted, found] = [&self.metrics[0], default].map(|(name, unit)| format!("{name} in {unit}"));
            return Err(MergeError::Units { wanted, found });
        }
        // The sum of a metric that only some have would pass for that of all.
        let others = self.metrics.split_off(1);
        self.dropped.extend(others.iter().filter(|other| namesake(other).is_none()).map(|other| other.0.clone()));
        self.metrics.extend(others.into_iter().filter(|other| namesake(other).is_some()));
        self.dropped.extend(
            own.iter()
                .filter(|own| own.0 != default.0 && !self.metrics.iter().any(|kept| kept.0 == own.0))
                .map(|own| own.0.clone()),
        );

        let (adopted, span_ns) = (self.adopt(&mut profile), profile.span_ns().or(profile.meta.duration_ns));
        for mut stream in std::mem::take(&mut profile.streams) {
            let convert = |(index, (name, unit)): (usize, &(String, String))| {
                let metric =
                    stream.metrics.iter().find(|metric| metric.name == *if index == 0 { &default.0 } else { name })?;
                Some(Metric {
                    name: name.clone(),
                    unit: unit.clone(),
                    ..metric.scaled(conversion(&metric.unit, unit)?)
                })
            };
            stream.metrics = self.metrics.iter().enumerate().filter_map(convert).collect();
            stream.time_ns.iter_mut().flatten().for_each(|time| *time = time.saturating_add(self.elapsed_ns));
            self.push(stream, &profile, &adopted);
        }
        self.elapsed_ns = self.elapsed_ns.saturating_add(span_ns.unwrap_or(0));
        // Their ids are those of the old tables. The metric that counts them stays.
        profile.meta.calls = Calls::default();
        let meta = &mut self.builder.profile.meta;
        *meta = if is_first { profile.meta } else { std::mem::take(meta).added_to(profile.meta) };
        Ok(())
    }

    /// Adds a stream of a profile that was adopted.
    pub fn push(&mut self, mut stream: Stream, profile: &Profile, adopted: &Adopted) {
        stream.stack.iter_mut().for_each(|stack| *stack = adopted.stacks[*stack]);
        stream.thread.iter_mut().for_each(|thread| *thread = adopted.threads[*thread]);
        let mut strings = HashMap::default();
        for value in stream.labels.iter_mut().flat_map(|label| &mut label.values).flatten() {
            *value = *strings.entry(*value).or_insert_with(|| self.builder.string(profile.strings.get(*value)));
        }
        self.builder.profile.streams.push(stream);
    }

    /// Takes in all of a profile but its samples and its facts.
    pub fn adopt(&mut self, profile: &mut Profile) -> Adopted {
        let builder = &mut self.builder;
        builder.profile.sources.append(&mut profile.sources);
        let files = profile.files.map(|file| {
            *self
                .files
                .entry((file.path.clone(), file.content.clone()))
                .or_insert_with(|| builder.profile.files.push(file.clone()))
        });
        let modules = profile.modules.map(|module| {
            *self
                .modules
                .entry((module.path.clone(), module.build_id.clone()))
                .or_insert_with(|| builder.profile.modules.push(module.clone()))
        });
        let functions = profile.functions.map(|function| {
            let name = builder.string(profile.strings.get(function.name));
            builder.function(Function {
                name,
                file: function.file.map(|file| files[file]),
                module: function.module.map(|module| modules[module]),
                ..*function
            })
        });
        let frames = profile.frames.map(|frame| {
            builder.frame(Frame {
                function: functions[frame.function],
                file: frame.file.map(|file| files[file]),
                ..*frame
            })
        });
        let mut stacks: Table<StackId, StackId> = Table::default();
        for stack in profile.stacks.rows() {
            stacks.push(builder.stack(stack.parent.map(|parent| stacks[parent]), frames[stack.frame]));
        }
        for old in &profile.instructions {
            let text = builder.string(profile.strings.get(old.text));
            builder.profile.instructions.push(Instruction {
                module: modules[old.module],
                text,
                site: stacks[old.site],
                ..*old
            });
        }
        let processes = profile.processes.map(|process| builder.process(process.pid, &process.name));
        Adopted {
            stacks,
            threads: profile.threads.map(|thread| builder.thread(processes[thread.process], thread.tid, &thread.name)),
        }
    }

    pub fn finish(mut self) -> Profile {
        let streams = &mut self.builder.profile.streams;
        streams
            .iter_mut()
            .for_each(|stream| stream.metrics.retain(|metric| self.metrics.iter().any(|kept| kept.0 == metric.name)));
        streams.retain(|stream| !stream.metrics.is_empty());
        streams.arrange_by_key(|stream| stream.metrics[0].name != self.metrics[0].0);
        // A range of time could not apply to all of them.
        if streams.iter().any(|stream| stream.time_ns.is_none() && !stream.is_empty()) {
            streams.iter_mut().for_each(|stream| stream.time_ns = None);
        }
        self.builder.profile.meta.duration_ns = Some(self.elapsed_ns).filter(|&ns| ns > 0);
        if !self.dropped.is_empty() {
            let names = Vec::from_iter(self.dropped).join(", ");
            self.builder.add_caveat(
                CaveatKind::MetricsLeftOut,
                format!("Only some of the merged files have these metrics, so they are left out: {names}."),
            );
        }
        let mut profile = self.builder.finish();
        profile.note_rounded_sums();
        profile
    }
}

impl Meta {
    /// What still holds of two profiles together.
    fn added_to(mut self, other: Self) -> Self {
        fn same<T: PartialEq + Default>(a: T, b: T) -> T {
            if a == b { a } else { T::default() }
        }
        let sum = |a: Option<u64>, b: Option<u64>| a?.checked_add(b?);
        let new: Vec<_> = other
            .caveats
            .into_iter()
            .filter(|caveat| !self.caveats.iter().any(|known| known.kind == caveat.kind))
            .collect();
        self.caveats.extend(new);
        Self {
            origin: if self.origin == other.origin { self.origin } else { "merged".into() },
            command: same(self.command, other.command),
            started_unix_ms: self.started_unix_ms.min(other.started_unix_ms),
            exit_status: same(self.exit_status, other.exit_status),
            machine: same(self.machine, other.machine),
            sampling: same(self.sampling, other.sampling),
            lost_samples: sum(self.lost_samples, other.lost_samples),
            throttles: sum(self.throttles, other.throttles),
            cpu_time_ns: sum(self.cpu_time_ns, other.cpu_time_ns),
            caveats: self.caveats,
            labels: self.labels.into_iter().filter(|(key, value)| other.labels.get(key) == Some(value)).collect(),
            is_window: self.is_window && other.is_window,
            ..Self::default()
        }
    }
}
