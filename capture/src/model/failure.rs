//! Why a recording could not be made.

use emberline_shared::quality::FailureCause;

#[derive(Debug)]
pub struct Failure {
    pub cause: FailureCause,
    /// Names the cause and its cure.
    pub message: String,
}

impl Failure {
    pub fn new(cause: FailureCause, message: impl Into<String>) -> Self {
        Self { cause, message: message.into() }
    }

    pub fn other(message: impl Into<String>) -> Self {
        Self::new(FailureCause::Other, message)
    }

    pub fn unwritable(error: anyhow::Error) -> Self {
        Self::new(FailureCause::Output, format!("{error:#}"))
    }

    /// The statuses are those that `env` uses.
    pub fn exit_status(&self) -> u8 {
        match self.cause {
            FailureCause::CommandNotFound => 127,
            FailureCause::CommandNotExecutable => 126,
            _ => 125,
        }
    }
}
