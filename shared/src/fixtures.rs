//! Profiles for tests: typed as text, or drawn from a seed.

use crate::profile::*;

/// One stack a line, root first, then its number of samples: `main:3 parse:10 5`.
/// A frame is `name[@module][:line]`; a leading `+` marks it inlined. Code in the default module,
/// `app`, is in `/src/app.c`. Each sample weighs a millisecond and follows the last by as much.
pub fn profile(text: &str) -> Profile {
    let mut builder = ProfileBuilder::new("test");
    let thread = builder.lone_thread("main");
    let mut stream = Stream { event: "cpu-clock".into(), ..Stream::default() };
    for line in text.lines().filter(|line| !line.trim().is_empty()) {
        let (frames, count) = line.trim().rsplit_once(' ').unwrap();
        let mut stack = None;
        for frame in frames.split(' ') {
            stack = Some(match frame {
                "[cut]" => builder.cut_root(),
                _ => {
                    let frame = text_frame(&mut builder, frame);
                    builder.stack(stack, frame)
                }
            });
        }
        stream.stack.extend(std::iter::repeat_n(stack.unwrap(), count.parse().unwrap()));
    }
    stream.thread = vec![thread; stream.len()];
    stream.time_ns = Some((0..stream.len() as u64).map(|row| row * 1_000_000).collect());
    stream.metrics = vec![Metric::sample_count(), Metric::sampled("cpu", "nanoseconds", Weights::PerSample(1e6))];
    builder.profile.streams.push(stream);
    builder.profile.meta.lost_samples = Some(0);
    builder.finish()
}

fn text_frame(builder: &mut ProfileBuilder, text: &str) -> FrameId {
    let (text, line) = match text.rsplit_once(':').map(|(text, line)| (text, line.parse())) {
        Some((text, Ok(line))) => (text, Some(line)),
        _ => (text, None),
    };
    let (name, module) = text.split_once('@').unwrap_or((text, "app"));
    let path = if module == "app" { "/src/app".into() } else { format!("/usr/lib/{module}") };
    let file = (module == "app").then(|| builder.file("/src/app.c"));
    let module = Some(builder.module(Module { path, ..Module::default() }));
    let role = if name == "?" { Role::Unresolved } else { Role::Named };
    let function = Function { file, module, role, ..builder.named(name.trim_start_matches('+')) };
    let function = builder.function(function);
    builder.frame(Frame { function, file, line, address: None, inlined: name.starts_with('+') })
}

/// A small profile that uses every part of the model, with much recursion and many shared names.
pub fn random_profile(seed: u64) -> Profile {
    let mut random = fastrand::Rng::with_seed(seed);
    let names =
        ["a", "b", "c", "g<u8>", "g<i64>", "x@libc.so.6", "y@libc.so.6", "z@libz.so", "core::iter::map@libz.so"];
    let mut builder = ProfileBuilder::new("test");
    let threads = ["main", "pool-1", "pool-2"].map(|name| builder.lone_thread(name));
    let mut stream = Stream { event: "event".into(), time_ns: Some(Vec::new()), ..Stream::default() };
    let (mut counts, mut weights, mut labels) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..random.usize(0..60) {
        let mut stack = None;
        for depth in 0..random.usize(1..7) {
            let inlined = if depth > 0 && random.u8(..4) == 0 { "+" } else { "" };
            let name = names[random.usize(..names.len().min(2 + 3 * depth))];
            let frame = text_frame(&mut builder, &format!("{inlined}{name}:{}", random.u8(1..4)));
            stack = Some(builder.stack(stack, frame));
        }
        stream.stack.extend(stack);
        stream.thread.push(threads[random.usize(..3)]);
        stream.time_ns.as_mut().unwrap().push(random.u64(..1000));
        counts.push(random.u64(1..4));
        // Quarters add up exactly in any order.
        weights.push(f64::from(random.u8(1..40)) / 4.0);
        labels.push(random.bool().then(|| builder.string("label")));
    }
    stream.counts = Counts::Each(counts);
    stream.metrics = vec![Metric::sampled("cost", "count", Weights::Each(weights)), Metric::sample_count()];
    stream.labels = vec![Label { key: "key".into(), values: labels }];
    if let Some(&site) = stream.stack.first() {
        let (module, text) = (ModuleId::from(0), builder.string("nop"));
        let address = random.u64(..);
        builder.profile.instructions.push(Instruction {
            module,
            symbol_address: address,
            address,
            size: 1,
            text,
            site,
        });
    }
    builder.profile.streams.push(stream);
    let file = builder.file("/src/app.c");
    builder.profile.attach_source(file, b"one\ntwo\nthree\n".to_vec(), Trust::Likely, "a test".into());
    builder.finish()
}

/// Makes a recorded call of each row of the first stream, whose one argument is the number of that row.
pub fn with_calls(mut profile: Profile) -> Profile {
    let Stream { thread, stack, time_ns, .. } = profile.streams[0].clone();
    let parameters = vec![Parameter { name: "row".into(), type_name: "int".into() }];
    let signature = Signature { name: "lookup".into(), language: Language::C, parameters, result_type: "void".into() };
    let call = |row: usize| Call {
        function: 0,
        thread: thread[row],
        stack: stack[row],
        arguments: vec![Value::Unsigned(row as u64)],
        returned: Some(Value::Nothing),
        duration_ns: Some(1000),
    };
    profile.meta.calls = Calls { functions: vec![signature], rows: (0..stack.len()).map(call).collect(), added_ns: 0 };
    let counted = Metric::sampled(MetricName::Calls.as_str(), "count", Weights::PerSample(1.0));
    profile.streams.push(Stream { thread, stack, time_ns, ..Stream::new("calls", vec![counted]) });
    profile
}
