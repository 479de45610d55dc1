//! How a command ends, and the exit status of each ending.

use std::io::Write;
use std::process::ExitCode;

pub use fabricscope_analysis::{BadInput, Error};

/// The end of a command that did its work.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    /// Exit status 0.
    Done,
    /// Exit status 3, from commands that give a verdict.
    FaultFound,
    /// Exit status 4, from commands that give a verdict.
    CannotTell,
}

/// What every command returns.
pub type Outcome = Result<Verdict, Error>;

/// Prints an answer. A reader that stops early must not turn "yes" into the exit status of "no".
pub fn print_verdict(text: &str, verdict: Verdict) -> Outcome {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(verdict),
    }
}

/// Prints the error, if any, and gives the exit status.
pub fn exit_code(outcome: Outcome) -> ExitCode {
    let (error, status) = match outcome {
        Ok(Verdict::Done) => return ExitCode::SUCCESS,
        Ok(Verdict::FaultFound) => return ExitCode::from(3),
        Ok(Verdict::CannotTell) => return ExitCode::from(4),
        Err(Error::Failed(error)) => (error, 1),
        Err(Error::BadInput(error)) => (error, 2),
    };
    // A reader such as `head` has seen all that it wants.
    let mut io_errors = error.chain().filter_map(|cause| cause.downcast_ref::<std::io::Error>());
    if io_errors.any(|cause| cause.kind() == std::io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    eprintln!("error: {error:#}");
    ExitCode::from(status)
}
