//! Standard output, standard error, colour and the progress bar.

use std::io::{ErrorKind, IsTerminal, Write};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

use super::{Failure, Outcome};
use crate::Observer;
use crate::error::error;

/// A reader that has gone, as `head` does, is no failure.
pub(super) fn write(bytes: &[u8]) -> Outcome {
    let mut out = std::io::stdout().lock();
    match out.write_all(bytes).and_then(|()| out.flush()) {
        Err(cause) if cause.kind() != ErrorKind::BrokenPipe => Err(Failure::Work(Some(
            error!(Io: "writing the output: {cause}"),
        ))),
        _ => Ok(()),
    }
}

/// Users' text may hold control characters, which a terminal would obey.
pub(super) fn inert(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n', "\u{fffd}")
}

pub(super) fn print(text: impl AsRef<str>) -> Outcome {
    write(format!("{}\n", inert(text.as_ref())).as_bytes())
}

pub(super) fn print_json(value: &impl serde::Serialize) -> Outcome {
    print(serde_json::to_string_pretty(value).unwrap_or_default())
}

/// `text`, in red if it `alarms` and `stream` shows colour.
pub(super) fn marked(text: &str, alarms: bool, stream: &impl IsTerminal) -> String {
    let coloured = alarms
        && stream.is_terminal()
        && std::env::var_os("NO_COLOR").is_none_or(|setting| setting.is_empty());
    if coloured {
        format!("\x1b[1;31m{}\x1b[0m", inert(text))
    } else {
        inert(text)
    }
}

pub(super) fn complain(label: &str, message: &str) {
    let mut stream = std::io::stderr();
    let label = marked(label, true, &stream);
    _ = writeln!(stream, "{label}: {}", inert(message));
}

/// Ends the process after Ctrl-C. Of two threads that get here, the second waits for the end.
pub(super) fn exit_stopped() -> ! {
    static LEAVING: Mutex<()> = Mutex::new(());
    let _only = LEAVING.lock();
    complain("stopped", "finished nodes are kept; run again to go on");
    std::process::exit(130)
}

const COUNTING: &str = "{wide_bar} {human_pos}/{human_len} nodes, {eta} left";
/// While one node takes long, the count of nodes says nothing about the time left.
const WORKING: &str = "{bar:20} {human_pos}/{human_len} nodes, {wide_msg}";

/// Shows a run's progress on a terminal, and saves its work on Ctrl-C.
pub(super) struct Progress(ProgressBar);

impl Progress {
    pub fn new() -> Self {
        Progress(ProgressBar::new(0).with_style(Progress::style(COUNTING)))
    }

    fn style(template: &str) -> ProgressStyle {
        ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar())
    }
}

impl Observer for Progress {
    fn started(&self, nodes: usize, stop: Arc<dyn Fn() + Send + Sync>) {
        self.0.set_length(nodes as u64);
        let bar = self.0.clone();
        // With no handler an interrupt loses at most a second's work.
        _ = crate::os::on_interrupt(move || {
            bar.finish_and_clear();
            stop();
            // The run clears up and ends by itself, unless a long node is in its way.
            std::thread::sleep(Duration::from_millis(200));
            exit_stopped();
        });
    }

    fn settled(&self, nodes: usize, computed: bool) {
        if self.0.is_hidden() {
            return;
        }
        if !self.0.message().is_empty() {
            self.0.set_style(Progress::style(COUNTING));
            self.0.set_message("");
        }
        self.0.inc(nodes as u64);
        // Cached nodes say nothing about the time left.
        if !computed && nodes > 0 {
            self.0.reset_eta();
        }
    }

    fn working(&self, node: &str, fraction: f64, note: &str) {
        if self.0.message().is_empty() {
            self.0.set_style(Progress::style(WORKING));
        }
        let message = format!("{node} {:.0}% {note}", 100.0 * fraction);
        self.0.set_message(inert(&message));
    }

    fn warn(&self, message: &str) {
        self.0.suspend(|| complain("warning", message));
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}
