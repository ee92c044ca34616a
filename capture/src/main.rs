//! The `emberline` command.

fn main() -> std::process::ExitCode {
    emberline::run()
}
