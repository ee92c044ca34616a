//! From a profile to a bundle.

use super::column::{self, Coding};
use super::manifest::*;
use super::{MAJOR_VERSION, MINOR_VERSION, archive};
use crate::profile::*;
use std::io::{self, Write};

/// Writes the same bytes for the same profile.
pub fn write(profile: &Profile, output: impl Write) -> io::Result<()> {
    let mut archive = archive::Writer::new(output);
    archive.add(MEMBER, &manifest(profile)?)?;
    members(profile, &mut |name, bytes| archive.add(name, bytes))?;
    archive.finish()
}

pub(super) fn manifest(profile: &Profile) -> io::Result<Vec<u8>> {
    let manifest = Manifest {
        format: FORMAT.into(),
        major_version: MAJOR_VERSION,
        minor_version: MINOR_VERSION,
        writer: crate::WRITER.into(),
        profiles: vec![entry(profile)],
    };
    Ok(serde_json::to_vec(&manifest)?)
}

/// Hands the name and the bytes of every member but the manifest to `add`.
pub(super) fn members(profile: &Profile, add: &mut dyn FnMut(&str, &[u8]) -> io::Result<()>) -> io::Result<()> {
    write_columns(profile, &mut |name, bytes| add(&format!("profiles/0/{name}"), bytes))?;
    for (hash, blob) in &profile.sources {
        let bytes = blob.bytes().ok_or_else(|| io::Error::other(format!("source {hash} is damaged")))?;
        add(&format!("sources/{hash}"), &bytes)?;
    }
    Ok(())
}

fn entry(profile: &Profile) -> ProfileEntry {
    let metric_entry = |metric: &Metric| MetricEntry {
        name: metric.name.clone(),
        unit: metric.unit.clone(),
        exact: metric.exact,
        per_sample: match metric.weights {
            Weights::PerSample(weight) => Some(weight),
            Weights::Each(_) => None,
        },
    };
    let stream_entry = |stream: &Stream| StreamEntry {
        event: stream.event.clone(),
        rows: stream.len() as u64,
        timed: stream.time_ns.is_some(),
        counts: match stream.counts {
            Counts::One => CountsEntry::One,
            Counts::Each(_) => CountsEntry::Each,
            Counts::Unknown => CountsEntry::Unknown,
        },
        metrics: stream.metrics.iter().map(metric_entry).collect(),
        labels: stream.labels.iter().map(|label| label.key.clone()).collect(),
    };
    ProfileEntry {
        meta: profile.meta.clone(),
        rows: Rows {
            strings: profile.strings.iter().len() as u64,
            functions: profile.functions.len() as u64,
            frames: profile.frames.len() as u64,
            stacks: profile.stacks.len() as u64,
            instructions: profile.instructions.len() as u64,
        },
        streams: profile.streams.iter().map(stream_entry).collect(),
        modules: profile.modules.clone(),
        files: profile.files.clone(),
        processes: profile.processes.clone(),
        threads: profile.threads.clone(),
    }
}

fn plain<T>(rows: &[T], value: impl Fn(&T) -> u64) -> Vec<u8> {
    column::encode(Coding::Plain, rows.iter().map(value))
}

fn delta<T>(rows: &[T], value: impl Fn(&T) -> u64) -> Vec<u8> {
    column::encode(Coding::Delta, rows.iter().map(value))
}

fn id(id: impl Id) -> u64 {
    id.index() as u64
}

fn optional(value: Option<impl Id>) -> u64 {
    value.map_or(0, |value| id(value) + 1)
}

fn line(line: Option<Line>) -> u64 {
    line.map_or(0, |line| line.get().into())
}

fn position<T: PartialEq>(all: &[T], value: T) -> u64 {
    all.iter().take_while(|&other| *other != value).count() as u64
}

fn write_columns(profile: &Profile, add: &mut dyn FnMut(&str, &[u8]) -> io::Result<()>) -> io::Result<()> {
    add("strings.text", profile.strings.joined().as_bytes())?;
    add("strings.length", &column::encode(Coding::Plain, profile.strings.iter().map(|text| text.len() as u64)))?;

    let functions = profile.functions.rows();
    add("functions.name", &delta(functions, |row| id(row.name)))?;
    add("functions.file", &plain(functions, |row| optional(row.file)))?;
    add("functions.line", &plain(functions, |row| line(row.line)))?;
    add("functions.column", &plain(functions, |row| line(row.column)))?;
    add("functions.module", &plain(functions, |row| optional(row.module)))?;
    add("functions.role", &plain(functions, |row| position(&ROLES, row.role)))?;
    add("functions.space", &plain(functions, |row| position(&SPACES, row.space)))?;

    let frames = profile.frames.rows();
    add("frames.function", &delta(frames, |row| id(row.function)))?;
    add("frames.file", &plain(frames, |row| optional(row.file)))?;
    add("frames.line", &plain(frames, |row| line(row.line)))?;
    add("frames.address", &delta(frames, |row| row.address.map_or(0, |address| address.wrapping_add(1))))?;
    add("frames.inlined", &plain(frames, |row| row.inlined.into()))?;

    add("stacks.parent", &delta(profile.stacks.rows(), |row| optional(row.parent)))?;
    add("stacks.frame", &delta(profile.stacks.rows(), |row| id(row.frame)))?;

    let instructions = &profile.instructions;
    add("instructions.module", &plain(instructions, |row| id(row.module)))?;
    add("instructions.symbol_address", &delta(instructions, |row| row.symbol_address))?;
    add("instructions.address", &delta(instructions, |row| row.address))?;
    add("instructions.size", &plain(instructions, |row| row.size.into()))?;
    add("instructions.text", &delta(instructions, |row| id(row.text)))?;
    add("instructions.site", &delta(instructions, |row| id(row.site)))?;

    for (index, stream) in profile.streams.iter().enumerate() {
        let mut add = |name: &str, bytes: Vec<u8>| add(&format!("streams/{index}/{name}"), &bytes);
        add("thread", plain(&stream.thread, |&thread| id(thread)))?;
        add("stack", plain(&stream.stack, |&stack| id(stack)))?;
        if let Some(times) = &stream.time_ns {
            add("time", delta(times, |&time| time))?;
        }
        if let Counts::Each(counts) = &stream.counts {
            add("count", plain(counts, |&count| count))?;
        }
        for (index, metric) in stream.metrics.iter().enumerate() {
            if let Weights::Each(weights) = &metric.weights {
                add(&format!("weight.{index}"), column::encode_weights(weights))?;
            }
        }
        for (index, label) in stream.labels.iter().enumerate() {
            add(&format!("label.{index}"), plain(&label.values, |&value| optional(value)))?;
        }
    }
    Ok(())
}
