//! `cargo emberline …` is `emberline cargo …`.

use std::process::{Command, ExitCode};

fn main() -> ExitCode {
    let name = format!("emberline{}", std::env::consts::EXE_SUFFIX);
    let beside = std::env::current_exe().map(|own| own.with_file_name(&name)).ok().filter(|path| path.is_file());
    let mut arguments = std::env::args_os().skip(1).peekable();
    arguments.next_if_eq("emberline");
    let mut command = Command::new(beside.unwrap_or(name.into()));
    command.arg("cargo").args(arguments);
    #[cfg(unix)]
    let error = std::os::unix::process::CommandExt::exec(&mut command);
    #[cfg(not(unix))]
    let error = match command.status() {
        Ok(status) => return ExitCode::from(status.code().unwrap_or(1) as u8),
        Err(error) => error,
    };
    eprintln!("error: cannot run emberline: {error}. Keep the two programs in one folder.");
    ExitCode::from(125)
}
