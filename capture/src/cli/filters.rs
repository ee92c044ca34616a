//! The page's filters and transforms, as options.

use crate::sources::claims::Claims;
use anyhow::{Result, bail};
use emberline_shared::analysis::*;
use emberline_shared::profile::{MetricName, Process, Profile, SideName, SpanChoice, SpanPart, Thread, ThreadId};
use emberline_shared::quality::parse_seconds;
use emberline_shared::query::Arrangement;
use emberline_shared::text::names;
use emberline_shared::view::{Extras, View};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

/// How many of a profile's labels, threads or processes an error lists.
const MOST_LISTED: usize = 20;
const MOST_SIMILAR_FUNCTIONS: usize = 5;

#[derive(clap::Args)]
#[command(next_help_heading = "Filters, applied in this order")]
pub struct Filters {
    /// Start from the filters of a link copied from the viewer
    #[arg(long, value_name = "URL")]
    view: Option<String>,
    /// The metric to add up [default: the file's first]
    #[arg(long, value_name = "NAME")]
    pub metric: Option<String>,
    /// Only the threads with this name or id (repeatable)
    #[arg(long, value_name = "NAME|ID")]
    thread: Vec<String>,
    /// Only the processes with this name or id (repeatable)
    #[arg(long, value_name = "NAME|ID")]
    process: Vec<String>,
    /// Only the samples with this label, such as wait=disk (repeatable)
    #[arg(long, value_name = "KEY=VALUE")]
    label: Vec<String>,
    /// Only samples from this time on
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    from: Option<Duration>,
    /// Only samples before this time
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    to: Option<Duration>,
    /// Only what happened in the spans of this name, in wall time if that was recorded
    #[arg(long, value_name = "NAME")]
    span: Option<String>,
    /// Only the longest of those spans
    #[arg(long, value_name = "PERCENT", value_parser = parse_slowest)]
    slowest: Option<SpanPart>,
    /// Treat the instances of a generic function or template as one
    #[arg(long)]
    merge_generics: bool,
    /// Leave out the samples under a function (repeatable)
    #[arg(long, value_name = "FUNCTION")]
    drop: Vec<String>,
    /// Keep only the samples under a function (repeatable)
    #[arg(long, value_name = "FUNCTION")]
    focus: Vec<String>,
    /// Charge a function to its callers (repeatable)
    #[arg(long, value_name = "FUNCTION")]
    merge: Vec<String>,
    /// Charge inlined functions to the function that holds them, as `perf report` does
    #[arg(long)]
    hide_inlined: bool,
    /// Hide executors, iterator adapters and std::function
    #[arg(long)]
    hide_plumbing: bool,
    /// Keep only the frame through which a module or crate is entered (repeatable)
    #[arg(long, value_name = "MODULE")]
    collapse_module: Vec<String>,
    /// Fold recursive calls into the outermost one
    #[arg(long)]
    collapse_recursion: bool,
    /// Charge library time to your own line that called it
    #[arg(long)]
    my_code: bool,
    #[command(flatten)]
    pub claims: Claims,
}

/// The filters as they were typed, for a command that is suggested as the next step. It adds no option of its own.
pub struct FilterWords(pub Vec<String>);

impl clap::Args for FilterWords {
    fn augment_args(command: clap::Command) -> clap::Command {
        command
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        command
    }
}

impl clap::FromArgMatches for FilterWords {
    fn from_arg_matches(matches: &clap::ArgMatches) -> Result<Self, clap::Error> {
        let mut by_position = BTreeMap::new();
        for option in Filters::options().get_arguments() {
            let id = option.get_id().as_str();
            if matches.value_source(id) != Some(clap::parser::ValueSource::CommandLine) {
                continue;
            }
            let name = format!("--{}", option.get_long().unwrap_or(id));
            let values = matches.get_raw(id).into_iter().flatten();
            for (position, value) in matches.indices_of(id).into_iter().flatten().zip(values) {
                let takes_value = option.get_action().takes_values();
                by_position
                    .insert(position, if takes_value { format!("{name}={}", value.display()) } else { name.clone() });
            }
        }
        Ok(Self(by_position.into_values().collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &clap::ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}

/// What a row is.
#[derive(Clone, PartialEq)]
pub enum By {
    Code(GroupBy),
    Thread,
    Process,
    Label(Option<String>),
}

impl By {
    pub const WORDS: [&str; 7] = ["function", "line", "file", "module", "thread", "process", "label"];

    pub fn parse(text: &str) -> Option<Self> {
        Some(match text {
            "function" => Self::Code(GroupBy::Function),
            "line" => Self::Code(GroupBy::Line),
            "file" => Self::Code(GroupBy::File),
            "module" => Self::Code(GroupBy::Module),
            "thread" => Self::Thread,
            "process" => Self::Process,
            "label" => Self::Label(None),
            _ => Self::Label(Some(text.strip_prefix("label")?.strip_prefix([':', '='])?.into())),
        })
    }

    /// Also sets the filter's grouping.
    pub fn arrange(&self, filter: &mut Filter) -> Arrangement {
        match self {
            Self::Code(group_by) => {
                filter.shape.group_by = *group_by;
                Arrangement::Flat
            }
            Self::Thread => Arrangement::Threads,
            Self::Process => Arrangement::Processes,
            Self::Label(key) => Arrangement::Label(key.clone()),
        }
    }
}

impl Filters {
    /// A command that has only these options.
    pub fn options() -> clap::Command {
        <Self as clap::Args>::augment_args(clap::Command::new("filters").no_binary_name(true).disable_help_flag(true))
    }

    /// As [`Self::resolve`], for a view that opens with no question asked. A comparison opens on its newer side, since a
    /// sum of both would mean nothing. The metric is that of `report`, and is named where the page would take another.
    pub fn resolve_for_opening(&self, profile: &Profile) -> Result<Filter> {
        let mut filter = self.resolve(profile)?;
        let metrics = profile.metrics();
        let opening = memory::opening_metric(&profile.meta, metrics.iter().map(|metric| &*metric.name));
        filter.samples.metric = filter.samples.metric.or(opening.map(|_| metrics[0].name.clone()));
        if profile.meta.sides.is_some() && filter.chosen_side().is_none() {
            filter = filter.on_side(Some(SideName::After));
        }
        Ok(filter)
    }

    /// The view that the link of `--view` describes, with `filter` in place of its own.
    pub fn view(&self, filter: Filter) -> View {
        View { filter, ..self.linked_view() }
    }

    pub fn linked_extras(&self) -> Extras {
        self.view.as_deref().map(Extras::from_fragment).unwrap_or_default()
    }

    fn linked_view(&self) -> View {
        self.view.as_deref().map(View::from_fragment).unwrap_or_default()
    }

    /// Refuses a name that matches nothing, which would otherwise pass for an empty result.
    pub fn resolve(&self, profile: &Profile) -> Result<Filter> {
        if self.linked_extras().owner.is_some_and(|owner| owner != profile.identity().of_ids) {
            bail!("that link names threads or frames of another profile. Use it with the file that it was made on");
        }
        let mut filter = self.linked_view().filter;
        let samples = &mut filter.samples;
        samples.metric = self.metric.clone().or(samples.metric.take());
        let metrics: Vec<_> = profile.metrics().iter().map(|metric| metric.name.as_str()).collect();
        if let Some(name) = samples.metric.as_deref().filter(|name| !metrics.contains(name)) {
            bail!("there is no metric named {name}. This file has: {}", metrics.join(", "));
        }
        for name in &self.thread {
            samples.threads.extend(threads_of(profile, name, "thread", |thread| (&thread.name, thread.tid))?);
        }
        for name in &self.process {
            samples.threads.extend(threads_of(profile, name, "process", |thread| {
                let Process { name, pid } = &profile.processes[thread.process];
                (name, *pid)
            })?);
        }
        for text in &self.label {
            samples.labels.push(label_of(profile, text)?);
        }
        if self.from.is_some() || self.to.is_some() {
            let start = self.from.map_or(0, |time| time.as_nanos() as u64);
            let end = self.to.map_or(u64::MAX, |time| time.as_nanos() as u64);
            if start >= end {
                bail!("--from must be before --to");
            }
            samples.range_ns = Some((start, end));
        }
        if samples.range_ns.is_some() && profile.span_ns().is_none() {
            bail!("the samples of this file have no times, so no range of time can apply");
        }
        if !filter.fits(profile) {
            bail!("that link names threads or frames that this file lacks. Use it with the file that it was made on");
        }
        if self.span.is_some() || self.slowest.is_some() {
            let linked = filter.samples.span_choice().map(|choice| choice.name);
            let name = span_name(profile, self.span.as_deref().or(linked.as_deref()))?;
            filter.samples.choose_spans(Some(&SpanChoice { name, part: self.slowest.unwrap_or(SpanPart::All) }));
            prefer_wall_time(&mut filter, profile);
        }
        filter.shape.transforms.extend(self.transforms(profile)?);
        filter.shape.my_code |= self.my_code;
        self.claims.warn_of_unmatched(profile);
        filter.add_claims(self.claims.all());
        Ok(filter)
    }

    fn transforms(&self, profile: &Profile) -> Result<Vec<Transform>> {
        let mut transforms = Vec::new();
        if self.merge_generics {
            transforms.push(Transform::MergeGenerics);
        }
        for name in &self.drop {
            transforms.push(Transform::Drop(function_of(profile, name)?));
        }
        for name in &self.focus {
            transforms.push(Transform::FocusFunction(function_of(profile, name)?));
        }
        for name in &self.merge {
            transforms.push(Transform::Merge(function_of(profile, name)?));
        }
        if self.hide_inlined {
            transforms.push(Transform::HideInlined);
        }
        if self.hide_plumbing {
            transforms.push(Transform::HidePlumbing);
        }
        for name in &self.collapse_module {
            if !profile.functions.ids().any(|function| is_in_module(profile, function, name)) {
                bail!("there is no module or crate named {name}. `emberline report --by module` lists them");
            }
            transforms.push(Transform::CollapseModule(name.clone()));
        }
        if self.collapse_recursion {
            transforms.push(Transform::CollapseRecursion);
        }
        Ok(transforms)
    }
}

fn require_function(profile: &Profile, name: &str) -> Result<()> {
    if !functions_named(profile, name).is_empty() {
        return Ok(());
    }
    let lower = name.to_lowercase();
    let all = profile.functions.ids().map(|function| profile.function_name(function));
    let similar: BTreeSet<_> = all.filter(|other| other.to_lowercase().contains(&lower)).map(names::generic).collect();
    let listed = similar.into_iter().take(MOST_SIMILAR_FUNCTIONS).collect::<Vec<_>>().join(", ");
    if listed.is_empty() {
        bail!("no sampled function is named {name}. `emberline report --percent-limit 0` lists them all");
    }
    bail!("no sampled function is named {name}. Names that hold it: {listed}")
}

fn function_of(profile: &Profile, name: &str) -> Result<FunctionRef> {
    require_function(profile, name)?;
    Ok(FunctionRef::Named(name.into()))
}

/// The key and value of the label that is written as `text`.
fn label_of(profile: &Profile, text: &str) -> Result<(String, String)> {
    let known = profile.labels();
    if let Some(&(key, value)) = known.iter().find(|(key, value)| format!("{key}={value}") == text) {
        return Ok((key.into(), value.into()));
    }
    let listed: Vec<_> = known.iter().take(MOST_LISTED).map(|(key, value)| format!("{key}={value}")).collect();
    let listed = if listed.is_empty() { "none".into() } else { listed.join(", ") };
    bail!("no sample has the label {text}. There are: {listed}")
}

/// The threads that `wanted` names. `identify` gives the name and id to compare: the thread's own, or its process's.
fn threads_of<'a>(
    profile: &'a Profile,
    wanted: &str,
    what: &str,
    identify: impl Fn(&'a Thread) -> (&'a str, Option<u32>),
) -> Result<Vec<ThreadId>> {
    let is_wanted = |(name, id): (&str, Option<u32>)| name == wanted || id.is_some() && id == wanted.parse().ok();
    let found: Vec<_> =
        profile.threads.iter().filter(|(_, thread)| is_wanted(identify(thread))).map(|(id, _)| id).collect();
    if found.is_empty() {
        let names: BTreeSet<_> = profile.threads.rows().iter().map(|thread| identify(thread).0).collect();
        let listed: Vec<_> = names.into_iter().take(MOST_LISTED).collect();
        bail!("no {what} is named {wanted}. There are: {}", listed.join(", "));
    }
    Ok(found)
}

fn parse_slowest(text: &str) -> Result<SpanPart, &'static str> {
    match text.trim_end_matches('%').parse::<f64>() {
        Ok(percent @ 0.01..=100.0) => Ok(SpanPart::Slowest((percent * 100.0).round() as u32)),
        _ => Err("give a percentage from 0.01 to 100"),
    }
}

pub fn require_spans(profile: &Profile) -> Result<()> {
    if !profile.has_metric(MetricName::Spans) {
        bail!("this file has no spans. Record with --spans FUNCTION, or write markers into $EMBERLINE_MARKERS");
    }
    Ok(())
}

/// A span is slow for its waits as much as for its work.
pub fn prefer_wall_time(filter: &mut Filter, profile: &Profile) {
    if filter.samples.metric.is_none() && profile.has_metric(MetricName::Wall) {
        filter.samples.metric = Some(MetricName::Wall.to_string());
    }
}

/// The name that was asked for, whole or by the end of its path, or else the only one.
fn span_name(profile: &Profile, asked: Option<&str>) -> Result<String> {
    require_spans(profile)?;
    let stacks = profile.streams_of(MetricName::Spans.as_str()).flat_map(|(stream, _)| &stream.stack);
    let stacks = BTreeSet::from_iter(stacks);
    let all = BTreeSet::from_iter(stacks.into_iter().map(|&stack| profile.function_name(profile.leaf(stack).function)));
    let is_meant = |name: &&str| match asked {
        Some(asked) if all.contains(asked) => *name == asked,
        Some(asked) => {
            name.strip_suffix(asked).is_some_and(|start| start.ends_with("::") || start.ends_with(['.', '/']))
        }
        None => true,
    };
    if let [name] = Vec::from_iter(all.iter().copied().filter(is_meant))[..] {
        return Ok(name.into());
    }
    let listed = Vec::from_iter(all.iter().copied().take(MOST_LISTED)).join(", ");
    match asked {
        Some(asked) => bail!("{asked} names no span, or several. This file has: {listed}"),
        None => bail!("--slowest needs --span, since this file has spans of several names: {listed}"),
    }
}
