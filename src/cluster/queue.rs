//! Follows a run's jobs in Slurm's queue: gently, and through outages of the controller.

use std::collections::{HashMap, HashSet};
use std::process::Command;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::slurm::{Failure, Listed, NamedJobs};
use crate::engine::Watch;
use crate::error::{At, Error, Result, bail, error};

/// The pause before a look at the queue grows with the wait, between these. The longest is well
/// below the 300 s for which Slurm lists a finished job by default.
const SHORTEST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// How long the controller may be silent. A backup takes over after 120 s by default.
const LONGEST_OUTAGE: Duration = Duration::from_secs(900);

/// The jobs that a run may have in the queue. It is locked while any is submitted or cancelled.
#[derive(Default)]
pub(crate) struct Jobs(Mutex<Submitted>);

#[derive(Default)]
struct Submitted {
    /// `None` before the run has a name for them, and once they are cancelled.
    jobs: Option<NamedJobs>,
    /// Why cancelling failed.
    trouble: Option<Error>,
}

impl Jobs {
    fn lock(&self) -> MutexGuard<'_, Submitted> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Cancels them, and any more from being submitted. Returns why some may be left.
    pub fn cancel(&self) -> Option<Error> {
        let mut submitted = self.lock();
        if let Some(jobs) = submitted.jobs.take() {
            let advice = format!("jobs may be left; try `scancel --name={}`", jobs.name);
            submitted.trouble = jobs.cancel().at(advice).err();
        }
        submitted.trouble.clone()
    }
}

fn cancelled() -> Error {
    error!(Cancelled: "the run was cancelled")
}

pub(super) struct Queue<'a> {
    jobs: &'a Jobs,
    watch: &'a Watch<'a>,
    /// Each task as it was last listed. Slurm forgets those that end early.
    pub tasks: HashMap<String, Listed>,
    /// The jobs that were submitted or listed.
    known: HashSet<String>,
    /// The reasons to wait that the user has been told.
    told: HashSet<String>,
    has_answered: bool,
}

impl<'a> Queue<'a> {
    pub fn new(name: String, jobs: &'a Jobs, watch: &'a Watch<'a>) -> Self {
        jobs.lock().jobs = Some(NamedJobs::new(name));
        Queue {
            jobs,
            watch,
            tasks: HashMap::new(),
            known: HashSet::new(),
            told: HashSet::new(),
            has_answered: false,
        }
    }

    /// Sleeps for a fifth of the time since `began`, unless the run is cancelled.
    pub fn pause(&self, began: Instant) -> Result<()> {
        let end = Instant::now() + (began.elapsed() / 5).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        while Instant::now() < end {
            self.watch.cancellation.check()?;
            std::thread::sleep(Duration::from_millis(50));
        }
        Ok(())
    }

    /// Pauses after a failure, or gives up if the outage that `began` has been too long.
    fn endure(&self, began: Instant, is_first: bool, error: Error) -> Result<()> {
        self.watch.cancellation.check()?;
        if began.elapsed() > LONGEST_OUTAGE {
            bail!(Io: "{error}. Submitted jobs go on, and the same command takes them over");
        }
        if is_first {
            let minutes = LONGEST_OUTAGE.as_secs() / 60;
            self.watch.observer.warn(&format!(
                "{error}; trying again for up to {minutes} minutes"
            ));
        }
        self.pause(began)
    }

    fn list(&mut self) -> Result<Vec<Listed>> {
        let began = Instant::now();
        let mut is_first = true;
        loop {
            let jobs = self.jobs.lock().jobs.clone().ok_or_else(cancelled)?;
            match jobs.list() {
                Ok(listed) => {
                    self.has_answered = true;
                    return Ok(listed);
                }
                // Once the same call has worked, any failure of it is an outage.
                Err(Failure::Refusal(error)) if !self.has_answered => return Err(error),
                Err(failure) => self.endure(began, is_first, failure.into())?,
            }
            is_first = false;
        }
    }

    /// Looks at the queue, and says whether all tasks have ended.
    pub fn is_idle(&mut self) -> Result<bool> {
        let listed = self.list()?;
        let is_idle = listed.iter().all(Listed::has_ended);
        for task in listed {
            let Listed { id, reason, .. } = &task;
            if task.cannot_start() {
                self.cancel();
                bail!(Limit: "Slurm task {id} can never start (reason: {reason}), so the jobs are cancelled; change `time`, `memory`, `cpus`, `partition` or `account`");
            }
            if task.is_held_up() && self.told.insert(reason.clone()) {
                self.watch
                    .observer
                    .warn(&format!("Slurm task {id} is waiting (reason: {reason})"));
            }
            self.known.insert(task.job().to_owned());
            self.tasks.insert(id.clone(), task);
        }
        Ok(is_idle)
    }

    /// Submits a job once, and returns its id.
    pub fn submit(&mut self, sbatch: &mut Command) -> Result<String> {
        let began = Instant::now();
        let mut is_first = true;
        let job = loop {
            let answer = self
                .jobs
                .lock()
                .jobs
                .as_mut()
                .ok_or_else(cancelled)?
                .submit(sbatch);
            match answer {
                Ok(job) => break job,
                Err(Failure::Outage(error)) => self.endure(began, is_first, error)?,
                Err(Failure::Refusal(error)) => {
                    self.cancel();
                    return Err(error);
                }
            }
            is_first = false;
            // The controller may have taken the job although its answer was lost.
            let listed = self.list()?;
            if let Some(task) = listed.iter().find(|task| !self.known.contains(task.job())) {
                break task.job().to_owned();
            }
        };
        self.known.insert(job.clone());
        Ok(job)
    }

    pub fn cancel(&self) {
        if let Some(trouble) = self.jobs.cancel() {
            self.watch.observer.warn(trouble.message());
        }
    }
}
