//! Makes a profile of only what a filter keeps, on the stacks as its transforms leave them.

use super::rewrite::{Decisions, Retention, rewrite};
use crate::analysis::{GroupBy, Landing, SampleFilter, Scope};
use crate::profile::*;
use crate::text::names;
use foldhash::HashMap;
use std::collections::VecDeque;

struct Filtering<'a> {
    scope: &'a Scope,
    samples: &'a SampleFilter,
    /// The stack of the samples that the transforms left without any frame.
    frameless: StackId,
    /// The frame that each stack is shown with. It is empty where every stack shows its own.
    shown_frames: Table<StackId, FrameId>,
    kept_calls: Vec<bool>,
}

/// A profile that needs no filter to show what `scope` shows. `samples` is the filter that the scope was made with.
pub(crate) fn filter(scope: &Scope, samples: &SampleFilter) -> Profile {
    let mut builder = ProfileBuilder::extending(Profile::clone(&scope.profile));
    let mut filtering = Filtering {
        scope,
        samples,
        frameless: builder.no_stack(),
        shown_frames: add_shown_frames(&mut builder, scope),
        kept_calls: Vec::new(),
    };
    filtering.kept_calls = filtering.choose_calls();
    let mut profile = rewrite(builder.profile, &mut filtering);

    for stream in &mut profile.streams {
        stream.clip_to(samples.range_ns);
    }
    if !scope.shows_whole_functions() {
        profile.streams.retain(|stream| !stream.holds_corrections());
    }
    profile.make_default(&scope.metric);
    // These describe whole runs, and would contradict a part of them.
    profile.meta.set_rounds(&Rounds::default());
    profile.meta.cpu_time_ns = None;
    profile.meta.stated_samples = None;
    profile
}

/// Where the view shows several functions as one, adds a function for that one and gives each stack its frame in it.
fn add_shown_frames(builder: &mut ProfileBuilder, scope: &Scope) -> Table<StackId, FrameId> {
    let shape = &scope.shape;
    let mut frames = Table::default();
    if matches!(shape.group_by, GroupBy::File | GroupBy::Module) {
        let frame_of_group = shape.groups.map(|group| {
            let function = builder.named(&group.name);
            let function = builder.function(function);
            builder.frame(Frame::of(function))
        });
        frames.extend(scope.profile.stacks.ids().map(|stack| frame_of_group[shape.group_of(stack)]));
    } else if shape.paths.generics_merged {
        let generic_of = shape.paths.canonical.map(|&instance| {
            let name = builder.string(&names::generic(scope.profile.function_name(instance)));
            builder.function(Function { name, ..scope.profile.functions[instance] })
        });
        let generic_frames =
            scope.profile.frames.map(|frame| builder.frame(Frame { function: generic_of[frame.function], ..*frame }));
        frames = scope.profile.stacks.map(|stack| generic_frames[stack.frame]);
    }
    frames
}

impl Filtering<'_> {
    fn keeps(&self, thread: ThreadId, stack: StackId) -> bool {
        self.scope.chosen_threads[thread] && self.scope.shape.paths.landing[stack] != Landing::Dropped
    }

    fn rows_of(&self, stream: &Stream) -> Vec<usize> {
        let matching = stream.rows_matching(&self.scope.profile.strings, &self.samples.labels, self.samples.range_ns);
        matching.filter(|&row| self.keeps(stream.thread[row], stream.stack[row])).collect()
    }

    /// A call has no time or labels of its own. It stays if its row in the stream that counts the calls does, and the
    /// calls of one thread are in the same order as that thread's rows.
    fn choose_calls(&self) -> Vec<bool> {
        let calls = &self.scope.profile.meta.calls.rows;
        let counting = self.scope.profile.streams_of(MetricName::Calls.as_str()).next();
        let Some((stream, _)) = counting.filter(|(stream, _)| stream.len() == calls.len()) else {
            // Without its row, a call cannot be shown to be in a range or to have a label.
            let can_tell = self.samples.range_ns.is_none()
                && self.samples.required_labels().next().is_none()
                && self.samples.span_choice().is_none();
            return calls.iter().map(|call| can_tell && self.keeps(call.thread, call.stack)).collect();
        };
        let mut is_row_kept = vec![false; stream.len()];
        for row in self.rows_of(stream) {
            is_row_kept[row] = true;
        }
        let mut by_thread = HashMap::<ThreadId, VecDeque<bool>>::default();
        for (&thread, is_kept) in stream.thread.iter().zip(is_row_kept) {
            by_thread.entry(thread).or_default().push_back(is_kept);
        }
        calls.iter().map(|call| by_thread.entry(call.thread).or_default().pop_front().unwrap_or(false)).collect()
    }
}

impl Decisions for Filtering<'_> {
    fn retention(&self) -> Retention {
        Retention::Used
    }

    fn rows_kept(&self, stream: &Stream) -> Option<Vec<usize>> {
        Some(self.rows_of(stream))
    }

    fn keeps_call(&self, index: usize) -> bool {
        self.kept_calls[index]
    }

    fn landing(&self, stack: StackId) -> StackId {
        self.scope.shape.paths.resolve(stack).unwrap_or(self.frameless)
    }

    fn caller(&self, stack: StackId, _: Option<StackId>) -> Option<StackId> {
        let paths = &self.scope.shape.paths;
        match paths.resolve(stack)? {
            landing if landing == stack => paths.parent[stack],
            // Only a recorded call still ends in a frame that was merged away. It hangs under the frame that took it in.
            landing => Some(landing),
        }
    }

    fn frames_for(&self, stack: StackId, _: FrameId) -> &[FrameId] {
        self.shown_frames.get(stack).map_or(&[], std::slice::from_ref)
    }

    /// A listing shows a whole function with all that was inlined in it, which a transform may have taken out.
    fn keeps_machine_code(&self) -> bool {
        false
    }
}
