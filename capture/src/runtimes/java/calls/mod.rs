//! Records a JVM's calls, by the agent in `preload/calls`. It goes on while its file of settings exists, and writes a
//! log beside that file.

mod attach;
pub mod log;

use crate::model::{Failure, Settings};
use crate::os::{console, process};
use crate::runtimes::Launch;
use attach::Attachment;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

const AGENT: &[u8] = include_bytes!("../../../../preload/calls/agent.jar");
/// Its manifest puts the file of this name on the boot class path.
const AGENT_NAME: &str = "emberline-calls.jar";
const SETTINGS_NAME: &str = "calls.settings";
/// How long a JVM is given to write its last calls, and to put its classes back.
const PATIENCE: Duration = Duration::from_secs(5);

/// The agents of one recording.
#[derive(Default)]
pub struct CallAgents {
    /// Where the logs are when the recording has ended.
    logs: Option<PathBuf>,
    attachments: Vec<Attachment>,
}

fn settings_text(settings: &Settings) -> String {
    let mut text = format!("most {}\n", settings.most_calls);
    for pattern in &settings.jvm_calls {
        text += &format!("calls {}\n", pattern.trim_end_matches(".*"));
    }
    for name in &settings.masked_names {
        text += &format!("mask {name}\n");
    }
    text
}

impl CallAgents {
    /// Has every JVM that the command starts load the agent, and loads it into those among `running`.
    pub fn start(settings: &Settings, launch: &mut Launch, running: &[i32]) -> Result<Self, Failure> {
        if settings.jvm_calls.is_empty() {
            return Ok(Self::default());
        }
        let no_room = || Failure::other("--calls needs a temporary folder for its logs. Make room, or set TMPDIR.");
        let logs = launch.make_scratch().ok_or_else(no_room)?;
        let mut agents = Self { logs: Some(logs.clone()), attachments: Vec::new() };
        if running.is_empty() {
            let agent = logs.with_file_name(AGENT_NAME);
            let settings_file = logs.join(SETTINGS_NAME);
            std::fs::write(&agent, AGENT)
                .and_then(|()| std::fs::write(&settings_file, settings_text(settings)))
                .map_err(|_| no_room())?;
            // The JVM splits this variable at spaces outside quotes, and the option at its first `=`.
            if agent.to_string_lossy().contains(['=', '"']) {
                return Err(Failure::other(
                    "a JVM cannot load an agent from a path with = or \". Set TMPDIR to another folder.",
                ));
            }
            let option = format!("-javaagent:{}={}", agent.display(), settings_file.display());
            launch.prepend(
                "JAVA_TOOL_OPTIONS",
                if option.contains(' ') { format!("\"{option}\"") } else { option }.into(),
                " ",
            );
            return Ok(agents);
        }

        let jvms = Vec::from_iter(running.iter().copied().filter(|&pid| attach::is_jvm(pid)));
        if jvms.is_empty() {
            return Err(Failure::other(
                "with -p, --calls works only on a JVM, and that is none. Launch the program with `emberline record --`.",
            ));
        }
        for pid in jvms {
            let attached = Attachment::to(pid, &settings_text(settings));
            agents.attachments.push(
                attached.map_err(|reason| Failure::other(format!("cannot record the calls of JVM {pid}: {reason}")))?,
            );
        }
        console::note(
            "an agent was loaded into the JVM for --calls. It puts the classes back at the end, but stays loaded.",
        );
        Ok(agents)
    }

    /// Ends the recording in the JVMs that run on, and waits for their logs to be whole.
    pub fn finish(self) {
        let Some(logs) = &self.logs else { return };
        // Where that fails, the file is gone already.
        let _ = std::fs::remove_file(logs.join(SETTINGS_NAME));
        for attachment in &self.attachments {
            attachment.ask_to_end();
        }
        let deadline = Instant::now() + PATIENCE;
        for (pid, path) in log::all_in(logs) {
            wait_for_end(pid, &path, deadline);
        }
        for attachment in self.attachments {
            attachment.move_log_to(logs, deadline);
        }
    }
}

fn wait_for_end(pid: i32, log: &Path, deadline: Instant) {
    while process::is_alive(pid) && !log::has_ended(log) && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_jar_is_made_of_the_source_beside_it() {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("preload/calls");
        let mut files = Vec::from_iter(
            std::fs::read_dir(folder.join("emberline/agent")).unwrap().map(|entry| entry.unwrap().path()),
        );
        files.sort();
        let source = Vec::from_iter(files.iter().flat_map(|file| std::fs::read(file).unwrap()));
        let digest = &emberline_shared::profile::sha256_hex(&source)[..32];
        let manifest = super::super::zip::Zip::open(None, &folder.join("agent.jar"))
            .unwrap()
            .read("META-INF/MANIFEST.MF")
            .unwrap();
        assert!(String::from_utf8(manifest).unwrap().contains(digest), "run packaging/java-agent");
    }
}
