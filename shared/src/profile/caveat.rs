//! Reasons to doubt the figures. A test holds `docs/verdict.md` against the table of their kinds.

use super::names::words;
use serde::{Deserialize, Serialize};

/// A reason to doubt the figures, with what to do about it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Caveat {
    /// A string, because a bundle of a newer version may hold a kind that [`CaveatKind`] lacks.
    pub kind: String,
    pub message: String,
}

impl Caveat {
    /// A caveat of a kind of the caller's own. Emberline's kinds go through [`Caveat::of`].
    pub fn new(kind: &str, message: impl Into<String>) -> Self {
        Self { kind: kind.into(), message: message.into() }
    }

    pub fn of(kind: CaveatKind, message: impl Into<String>) -> Self {
        Self::new(kind.as_str(), message)
    }

    pub fn is(&self, kind: CaveatKind) -> bool {
        self.kind == kind.as_str()
    }
}

words! {
    /// Every kind of caveat that Emberline gives. The manual's page on the verdict says what each means.
    pub enum CaveatKind {
        // Why there is no recording.
        ToolUnavailable = "tool_unavailable",
        PermissionDenied = "permission_denied",
        UnsupportedEvent = "unsupported_event",
        LockedMemoryLimit = "locked_memory_limit",
        FileLimit = "file_limit",
        CommandNotFound = "command_not_found",
        CommandNotExecutable = "command_not_executable",
        Killed = "killed",
        OutputNotWritable = "output_not_writable",
        RecordingFailed = "recording_failed",

        // The rules of the verdict.
        InsufficientSampleSupport = "insufficient_sample_support",
        SampleLossUnknown = "sample_loss_unknown",
        SamplesLost = "samples_lost",
        CallchainUnavailable = "callchain_unavailable",
        CallchainSampleMismatch = "callchain_sample_mismatch",

        // Derived from the samples whenever a profile is read.
        InStepWithSampling = "in_step_with_sampling",
        Throttled = "throttled",
        UnseenCpuTime = "unseen_cpu_time",
        UnequalWeights = "unequal_weights",
        CutStacks = "cut_stacks",
        UnresolvedModules = "unresolved_modules",

        // Met while recording.
        NotStopped = "not_stopped",
        MappingsLost = "mappings_lost",
        CpusMissed = "cpus_missed",
        EventsMultiplexed = "events_multiplexed",
        EndedDuringDelay = "ended_during_delay",
        LeftRunning = "left_running",
        Crashed = "crashed",
        Recovered = "recovered",
        WaitsUnreadable = "waits_unreadable",
        WaitStacksMissed = "wait_stacks_missed",
        WaitStacksInferred = "wait_stacks_inferred",
        TasksUnreadable = "tasks_unreadable",
        TasksUndersampled = "tasks_undersampled",
        LabelsLeftOut = "labels_left_out",
        AllocationsUnavailable = "allocations_unavailable",
        FreesMissed = "frees_missed",
        GarbageCounted = "garbage_counted",
        LiveBytesUnknown = "live_bytes_unknown",
        MemoryUnexplained = "memory_unexplained",
        InterpreterUnreadable = "interpreter_unreadable",
        InterpreterUndersampled = "interpreter_undersampled",
        CallsLimited = "calls_limited",
        CallsInlined = "calls_inlined",
        CallsMissing = "calls_missing",
        CallsUnavailable = "calls_unavailable",
        CallsUnnamed = "calls_unnamed",
        SpansLimited = "spans_limited",
        SpansMissing = "spans_missing",

        // Met while importing.
        CutShort = "cut_short",
        LinesSkipped = "lines_skipped",
        TwoColumns = "two_columns",
        MissingNodes = "missing_nodes",
        UnmatchedEvents = "unmatched_events",
        OverlappingSpans = "overlapping_spans",
        EventsLost = "events_lost",
        NewerFormat = "newer_format",
        NoBinaries = "no_binaries",
        RoundedSums = "rounded_sums",
        RoundedFigures = "rounded_figures",
        EstimatedPaths = "estimated_paths",
        NegativeValues = "negative_values",
        DefaultMetricEmpty = "default_metric_empty",
        DeferredStacksMissing = "deferred_stacks_missing",

        // Met while making one profile from others.
        MetricsLeftOut = "metrics_left_out",
        BuildUnchecked = "build_unchecked",
        NewerPartsLeftOut = "newer_parts_left_out",
        Comparison = "comparison",
        OneRun = "one_run",
        CountsAssumed = "counts_assumed",
        SharesOnly = "shares_only",
        KernelOnOneSide = "kernel_on_one_side",
        RecordedDifferently = "recorded_differently",
        LinesUnmatched = "lines_unmatched",
    }
}
