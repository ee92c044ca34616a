//! Large made-up profiles, the same each time: a call path for every five samples, some thirty frames deep,
//! and most of the weight on few of them.

use emberline_shared::profile::*;
use emberline_tests::Sandbox;
use serde_json::json;
use std::fs::File;
use std::io::{BufWriter, Write};

const INTERVAL_US: u64 = 1000;

pub struct Input(Profile);

impl Input {
    pub fn of(samples: usize) -> Self {
        let (mut random, mut builder) = (fastrand::Rng::with_seed(1), ProfileBuilder::new("benchmark"));
        let frame = |index: usize| {
            let name = format!("module_{}::Part{}::function_{index}", index % 97, index % 13);
            let function = builder.defined(&name, &format!("/app/file{}.js", index % 997), line(index as i64 + 1));
            builder.frame_in(function, None)
        };
        let frames = Vec::from_iter((0..(samples / 50).min(50_000)).map(frame));
        let mut skewed = |count: usize, power| (count as f64 * random.f64().powi(power)) as usize;
        builder.stack(None, frames[0]);
        while builder.profile.stacks.len() < samples / 5 {
            let caller = StackId::from_index(skewed(builder.profile.stacks.len(), 1));
            (0..=skewed(7, 1)).fold(caller, |caller, _| builder.stack(Some(caller), frames[skewed(frames.len(), 3)]));
        }
        let time = Metric::sampled("time", "microseconds", Weights::PerSample(INTERVAL_US as f64));
        let (thread, mut stream) = (builder.lone_thread("app"), Stream::new("samples", vec![time]).timed(true));
        for row in 0..samples as u64 {
            let stack = StackId::from_index(skewed(builder.profile.stacks.len(), 4));
            stream.push(thread, stack, row * INTERVAL_US * 1000, &[]);
        }
        builder.profile.streams.push(stream);
        Self(builder.finish())
    }

    /// Puts each frame on its function's line, and gives the first file a text, which is returned too.
    pub fn with_source(mut self) -> (Self, String) {
        for id in self.0.frames.ids() {
            self.0.frames[id].line = self.0.functions[self.0.frames[id].function].line;
        }
        let text = String::from_iter(
            (0..20_000).map(|index| format!("function function_{index}() {{ return next({index}); }}\n")),
        );
        self.0.attach_source(0.into(), text.clone().into(), Trust::Verified, String::new());
        (self, text)
    }

    fn samples(&self) -> &[StackId] {
        &self.0.streams[0].stack
    }

    pub fn write_bundle(&self, sandbox: &Sandbox, name: &str) {
        emberline_shared::bundle::write(&self.0, create(sandbox, name)).unwrap();
    }

    pub fn write_cpuprofile(&self, sandbox: &Sandbox, name: &str) {
        let (profile, id) = (&self.0, |stack: StackId| stack.index() + 2);
        let mut children = vec![Vec::new(); profile.stacks.len() + 2];
        profile.stacks.iter().for_each(|(stack, row)| children[row.parent.map_or(1, id)].push(id(stack)));
        let node = |id: usize, name: &str, url: String, line: i64| {
            let frame =
                json!({"functionName": name, "scriptId": "1", "url": url, "lineNumber": line, "columnNumber": 0});
            json!({"id": id, "callFrame": frame, "children": children[id]}).to_string()
        };
        let mut nodes = vec![node(1, "(root)", String::new(), -1)];
        nodes.extend(profile.stacks.ids().map(|stack| {
            let Function { name, file, line, .. } = profile.functions[profile.leaf(stack).function];
            let url = format!("file://{}", profile.files[file.unwrap()].path);
            node(id(stack), profile.strings.get(name), url, line.unwrap().get().into())
        }));
        let samples = Vec::from_iter(self.samples().iter().copied().map(id));
        let (nodes, end) = (nodes.join(","), (samples.len() as u64 + 1) * INTERVAL_US);
        let (deltas, samples) = (json!(vec![INTERVAL_US; samples.len()]), json!(samples));
        let text =
            format!(r#"{{"nodes":[{nodes}],"startTime":0,"endTime":{end},"samples":{samples},"timeDeltas":{deltas}}}"#);
        sandbox.write(name, text);
    }

    pub fn write_perf_script(&self, sandbox: &Sandbox, name: &str) {
        let (profile, mut out) = (&self.0, create(sandbox, name));
        let line = |id: FunctionId| {
            format!(
                "\t    {:x} {}+0x1c (/usr/bin/app)\n",
                0x55d0_0000_0000 + 64 * id.index(),
                profile.function_name(id)
            )
        };
        let lines: Table<FunctionId, String> = profile.functions.ids().map(line).collect();
        for (row, &stack) in self.samples().iter().enumerate() {
            let frames = String::from_iter(profile.ancestry(stack).map(|stack| &*lines[profile.leaf(stack).function]));
            writeln!(out, "app  4100 {:12.6}:    1000000 cpu-clock: \n{frames}", 100.0 + row as f64 / 1e3).unwrap();
        }
    }
}

fn create(sandbox: &Sandbox, name: &str) -> impl Write + use<> {
    BufWriter::new(File::create(sandbox.path(name)).unwrap())
}
