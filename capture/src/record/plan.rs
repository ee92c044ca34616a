//! What is to be recorded.

use super::Windows;
use crate::model::{Header, SamplerChoice, Settings, Subject};
use crate::os::child::{Streams, Variable};
use crate::os::{machine, process};
use emberline_shared::profile::{Meta, Sampling};
use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

#[derive(Clone, Default)]
pub struct Plan {
    pub subject: Subject,
    /// With any subject but itself, it only says how long to record. It may then be empty.
    pub command: Vec<OsString>,
    /// For the command's environment.
    pub variables: Vec<Variable>,
    pub streams: Streams,
    pub settings: Settings,
    pub delay: Duration,
    pub duration: Option<Duration>,
    /// If set, the outcome holds only the window that the end cut short.
    pub windows: Option<Windows>,
    /// Says that other processes are to be recorded from now on, which ends this recording as the subject's end does.
    pub is_outdated: Option<Arc<dyn Fn() -> bool + Send + Sync>>,
}

impl Plan {
    pub(super) fn starts_at_exec(&self) -> bool {
        self.delay.is_zero() && self.subject == Subject::Command
    }

    /// `settings` are those that the machine has allowed.
    pub(super) fn header(&self, settings: &Settings, ring_sees_kernel: bool, scratch: Option<&Path>) -> Header {
        let started = SystemTime::UNIX_EPOCH.elapsed().ok().map(|since| since + self.delay);
        let meta = Meta {
            origin: "emberline".into(),
            command: self.title_words(),
            started_unix_ms: started.map(|started| started.as_millis() as u64),
            machine: Some(machine::describe()),
            sampling: Some(Sampling {
                frequency_hz: settings.frequency_hz,
                minimum_samples: settings.minimum_samples,
                percent_limit: settings.percent_limit,
                call_graph: settings.call_graph,
                stack_bytes: settings.copied_stack_bytes(),
                kernel: ring_sees_kernel || settings.sampler != SamplerChoice::Perf,
            }),
            is_window: self.windows.is_some(),
            ..Meta::default()
        };
        Header {
            meta,
            counters: settings.counters.iter().map(|counter| counter.name.clone()).collect(),
            implied_counters: settings.implied_counters,
            off_cpu: settings.off_cpu,
            counts_cpu_time: matches!(self.subject, Subject::Command | Subject::Processes(_)),
            calls: [&settings.calls[..], &settings.jvm_calls].concat(),
            spans: settings.spans.clone(),
            boot_id: machine::boot_id(),
            scratch: scratch.map(Path::to_path_buf),
            launched: Some(self.launched()),
        }
    }

    fn title_words(&self) -> Vec<String> {
        match self.subject {
            Subject::Command => self.command.iter().map(|word| word.to_string_lossy().into()).collect(),
            Subject::Processes(ref pids) => process::arguments_of(pids[0]),
            Subject::Machine => vec!["machine".into()],
            Subject::Cgroup(_) => vec!["cgroup".into()],
        }
    }

    fn launched(&self) -> SystemTime {
        let Subject::Processes(pids) = &self.subject else { return SystemTime::now() };
        pids.iter().filter_map(|&pid| process::started(pid)).min().unwrap_or(SystemTime::UNIX_EPOCH)
    }
}
