//! Shows that long work is moving: a bar in a terminal, else a line in the log now and then.

use std::io::IsTerminal;
use std::time::{Duration, Instant};

use fabricscope_analysis::input::Progress;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

const QUIET_AT_FIRST: Duration = Duration::from_secs(1);
const LOG_EVERY: Duration = Duration::from_secs(10);

struct Indicator {
    task: &'static str,
    started: Instant,
    logged: Instant,
    bar: Option<ProgressBar>,
}

/// Starts to show the progress of `task`.
pub fn start(task: &'static str) -> Box<dyn Progress> {
    Box::new(Indicator { task, started: Instant::now(), logged: Instant::now(), bar: None })
}

impl Progress for Indicator {
    fn show(&mut self, share: Option<f64>, reached: &dyn Fn() -> String) {
        if self.bar.is_none() && self.started.elapsed() >= QUIET_AT_FIRST && std::io::stderr().is_terminal() {
            let template =
                if share.is_some() { "{prefix} {bar:30} {percent}% {msg}" } else { "{prefix} {msg}" };
            let style =
                ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
            self.bar = Some(
                ProgressBar::new(1000)
                    .with_style(style)
                    .with_prefix(self.task)
                    .with_finish(ProgressFinish::AndClear),
            );
        }
        if let Some(bar) = &self.bar {
            bar.set_position((share.unwrap_or_default() * 1000.0) as u64);
            bar.set_message(reached());
        } else if self.logged.elapsed() >= LOG_EVERY {
            self.logged = Instant::now();
            let percent = share.map(|share| format!(" ({:.0}%)", 100.0 * share)).unwrap_or_default();
            tracing::info!("{} {}{percent}", self.task, reached());
        }
    }
}
