//! Long work: on threads of its own, without the GIL, and stopped by Ctrl-C.

use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use koopflow::{Cancellation, Error, ErrorKind, Observer, Result, guarded};
use pyo3::prelude::*;

use crate::binding::Outcome;

/// How often signals are handled and progress is shown.
const GLANCE: Duration = Duration::from_millis(100);
/// How long stopped work is waited for. A step that takes longer ends in the background.
const GRACE: Duration = Duration::from_millis(500);

#[derive(Default)]
struct Status {
    nodes: usize,
    settled: usize,
    /// How far a long node has come, and what it says.
    working: Option<(f64, String)>,
    warnings: Vec<String>,
}

/// What the work and the waiting thread share.
#[derive(Default)]
pub struct Job {
    status: Mutex<Status>,
    pub cancellation: Cancellation,
}

impl Job {
    fn status(&self) -> MutexGuard<'_, Status> {
        self.status.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Records the share that is done, and fails once the job is stopped.
    pub fn advance(&self, fraction: f64) -> Result<()> {
        self.working("", fraction, "");
        match self.cancellation.is_cancelled() {
            true => Err(Error::new(ErrorKind::Cancelled, "stopped")),
            false => Ok(()),
        }
    }

    fn tell(&self, monitor: &Bound<PyAny>) -> PyResult<()> {
        let mut status = self.status();
        let progress = (status.settled, status.nodes, status.working.clone());
        let warnings = std::mem::take(&mut status.warnings);
        drop(status);
        for warning in warnings {
            monitor.call_method1("warn", (warning,))?;
        }
        monitor.call_method1("update", progress).map(drop)
    }
}

impl Observer for Job {
    fn started(&self, nodes: usize, _: Arc<dyn Fn() + Send + Sync>) {
        self.status().nodes = nodes;
    }

    fn settled(&self, nodes: usize, _: bool) {
        let mut status = self.status();
        status.settled += nodes;
        status.working = None;
    }

    fn working(&self, _: &str, fraction: f64, note: &str) {
        self.status().working = Some((fraction, note.to_owned()));
    }

    fn warn(&self, message: &str) {
        self.status().warnings.push(message.to_owned());
    }
}

/// Does `work`, and meanwhile reports to `monitor`, a `koopflow._monitor.Monitor`.
pub fn attend<T: Send + 'static>(
    py: Python,
    monitor: &Bound<PyAny>,
    work: impl FnOnce(&Job) -> Result<T> + Send + 'static,
) -> Outcome<T> {
    // A pool for each call, because a global one would have no threads after a fork.
    let threads = rayon::ThreadPoolBuilder::new().num_threads(monitor.getattr("jobs")?.extract()?);
    let refused = |cause| Error::new(ErrorKind::Io, format!("starting threads: {cause}"));
    let pool = threads.build().map_err(refused)?;
    let job = Arc::new(Job::default());
    let shared = job.clone();
    let (sender, mut receiver) = mpsc::channel();
    pool.spawn(move || _ = sender.send(guarded(|| work(&shared))));
    loop {
        let result = wait(py, &mut receiver, GLANCE);
        if let Err(exception) = py.check_signals().and_then(|()| job.tell(monitor)) {
            job.cancellation.cancel();
            wait(py, &mut receiver, GRACE);
            return Err(exception.into());
        }
        if let Some(result) = result {
            return Ok(result?);
        }
    }
}

fn wait<T: Send>(py: Python, receiver: &mut Receiver<T>, limit: Duration) -> Option<T> {
    py.detach(move || receiver.recv_timeout(limit).ok())
}
