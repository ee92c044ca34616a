//! The stream of waits, each labelled with what it was for.

use super::recording::{Recording, Rows, Waited};
use super::streams::{fill, outermost, set_weights};
use emberline_shared::profile::*;
use emberline_shared::text::units;

/// What a wait is for, by a part of the name of a kernel function on its stack. The first that is there decides.
const KERNEL_SIGNS: [(&[&str], WaitClass); 7] = [
    (&["page_fault", "do_mem_abort"], WaitClass::PageFault),
    (&["futex"], WaitClass::Lock),
    (&["nanosleep"], WaitClass::Sleep),
    (&["pipe_read", "pipe_write", "tty_read"], WaitClass::Pipe),
    (&["sock_", "inet_", "tcp_", "unix_"], WaitClass::Network),
    (&["do_wait", "kernel_clone"], WaitClass::Child),
    (&["io_schedule", "fsync", "jbd2"], WaitClass::Disk),
];
/// If more of the waiting time than this has no stack, there is a caveat.
const TOLERATED_MISSED_SHARE: f64 = 0.05;

pub fn stream(builder: &mut ProfileBuilder, rows: Rows<StackId, Waited>, recording: &Recording) -> Stream {
    let exact = |name: MetricName| Metric { exact: true, ..Metric::each(name.as_str(), "nanoseconds") };
    let metrics = vec![exact(MetricName::OffCpu), exact(MetricName::Wall)];
    let mut stream = Stream { counts: Counts::Unknown, ..Stream::new("switches", metrics) };
    let waits = fill(&mut stream, rows, recording);
    let durations_ns: Vec<_> = waits.iter().map(|wait| wait.duration_ns as f64).collect();
    set_weights(&mut stream, &durations_ns);
    warn_of_missed_stacks(builder, &stream.stack, &durations_ns);

    let by_kernel = outermost(&builder.profile, |function| kernel_sign(&builder.profile, function));
    let words = WaitClass::ALL.map(|class| builder.string(class.word()));
    let mut values = Vec::new();
    for (wait, &stack) in waits.iter().zip(&stream.stack) {
        let class = match wait.class {
            WaitClass::Unknown => by_kernel[stack].unwrap_or(WaitClass::Unknown),
            known => known,
        };
        values.push(Some(words[class as usize]));
    }
    stream.labels.push(Label { key: LabelKey::Wait.to_string(), values });
    stream
}

fn kernel_sign(profile: &Profile, function: FunctionId) -> Option<WaitClass> {
    if profile.functions[function].space != Space::Kernel {
        return None;
    }
    let name = profile.function_name(function);
    KERNEL_SIGNS.iter().find(|(parts, _)| parts.iter().any(|part| name.contains(part))).map(|&(_, class)| class)
}

fn warn_of_missed_stacks(builder: &mut ProfileBuilder, stacks: &[StackId], durations_ns: &[f64]) {
    let profile = &builder.profile;
    let total_ns: f64 = durations_ns.iter().sum();
    let mut missed_ns = 0.0;
    for (&stack, duration_ns) in stacks.iter().zip(durations_ns) {
        if profile.functions[profile.leaf(stack).function].role == Role::NoStack {
            missed_ns += duration_ns;
        }
    }
    if missed_ns > TOLERATED_MISSED_SHARE * total_ns {
        let message = format!(
            "{} of the waiting time stands under [stack missed]: a wait under a millisecond, or for a CPU, is over \
             before it can be read. To catch them all: sudo sysctl kernel.perf_event_paranoid=1",
            units::percent(missed_ns / total_ns)
        );
        builder.add_caveat(CaveatKind::WaitStacksMissed, message);
    }
}
