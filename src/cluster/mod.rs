//! Runs the stale nodes on a Slurm cluster, wave by wave, until the cache holds them all.

mod slurm;
mod wave;

use std::collections::{HashMap, HashSet};

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use crate::engine::Observer;
use crate::error::{Result, bail, ensure};

pub use slurm::Slurm;
pub(crate) use wave::{Assignment, Campaign, Study};
use wave::{Failures, is_pending, patiently};

pub(crate) const MAX_SHARDS: usize = 100_000;

/// The name of the jobs that a run may have in the queue. It is locked while any is submitted.
#[derive(Default)]
pub(crate) struct Jobs(Mutex<Option<String>>);

impl Jobs {
    /// Cancels them, and any more from being submitted.
    pub fn cancel(&self) {
        if let Some(name) = self.0.lock().unwrap_or_else(PoisonError::into_inner).take() {
            _ = slurm::cancel(&name);
        }
    }
}

/// What the workers did.
#[derive(Default)]
pub(crate) struct Remote {
    pub executed: HashSet<usize>,
    pub failures: Failures,
}

/// Follows the queue, and tells the observer as nodes settle.
struct Watch<'a> {
    campaign: &'a Campaign<'a>,
    name: &'a str,
    observer: &'a dyn Observer,
    pending: usize,
}

impl Watch<'_> {
    /// Returns the tasks' last states once all have ended. It asks less often the longer it waits.
    fn until_idle(&mut self) -> Result<Vec<slurm::Listed>> {
        let (began, mut silences) = (Instant::now(), 0);
        loop {
            match slurm::list(self.name) {
                Ok(tasks) if tasks.iter().all(slurm::Listed::has_ended) => return Ok(tasks),
                Ok(_) => silences = 0,
                // A busy controller times out now and then.
                Err(_) if silences < 3 => silences += 1,
                Err(error) => return Err(error),
            }
            std::thread::sleep(
                (began.elapsed() / 10).clamp(Duration::from_millis(250), Duration::from_secs(15)),
            );
            let pending = self.campaign.pending(&self.campaign.survey()?).count();
            self.observer.settled(
                std::mem::replace(&mut self.pending, pending).saturating_sub(pending),
                true,
            );
        }
    }
}

pub(crate) fn run(
    settings: &Slurm,
    campaign: &Campaign,
    jobs: &Jobs,
    watch: &crate::engine::Watch,
) -> Result<Remote> {
    let observer = watch.observer;
    let (shards, retries) = (settings.shards.unwrap_or(16), settings.retries.unwrap_or(3));
    ensure!(
        (1..=MAX_SHARDS).contains(&shards),
        "`shards` must be from 1 to {MAX_SHARDS}, not {shards}"
    );
    slurm::ensure_installed()?;

    // The name is all that a later run needs to find the jobs of one that died.
    let name = format!(
        "koopflow-{}",
        &blake3::hash(campaign.folder.as_os_str().as_encoded_bytes()).to_hex()[..16]
    );
    *jobs.0.lock().unwrap_or_else(PoisonError::into_inner) = Some(name.clone());
    let stale: HashSet<usize> = campaign
        .pending(&campaign.survey()?)
        .map(|node| node.id())
        .collect();
    let total = campaign.study.graph.nodes_in(campaign.study.needed);
    observer.settled(total - stale.len(), false);
    let mut watch = Watch {
        campaign,
        name: &name,
        observer,
        pending: stale.len(),
    };
    watch.until_idle()?;

    let mut losses: HashMap<usize, usize> = HashMap::new();
    loop {
        let failures = campaign.failures();
        let Some(wave) = campaign.next_wave(&campaign.survey()?, shards)? else {
            return Ok(Remote {
                executed: stale,
                failures,
            });
        };
        let submitted = jobs
            .0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .as_ref()
            .map(|name| settings.submit(name, &wave));
        let ids = submitted
            .unwrap_or_else(|| bail!("the run was stopped"))
            .inspect_err(|_| jobs.cancel())?;
        let listed = watch.until_idle()?;
        let listed: HashMap<&String, &slurm::Listed> =
            listed.iter().map(|task| (&task.id, task)).collect();
        let mut unfinished = Vec::new();
        patiently(|| {
            let run = campaign.survey()?;
            let left = |nodes: &Vec<usize>| {
                nodes
                    .iter()
                    .copied()
                    .filter(|&id| is_pending(run.node(id)))
                    .collect::<Vec<_>>()
            };
            unfinished = ids
                .iter()
                .zip(wave.tasks.iter().map(left))
                .filter(|(_, left)| !left.is_empty())
                .collect();
            // What a completed task wrote may still be on its way to this host.
            let is_late = unfinished
                .iter()
                .any(|(id, _)| listed.get(id).is_some_and(|task| task.state == "COMPLETED"));
            Ok((!is_late).then_some(()))
        })?;
        for (id, nodes) in unfinished {
            let state = listed.get(id).map_or("no longer listed".into(), |task| {
                format!("{} (reason: {})", task.state, task.reason)
            });
            let lost = nodes
                .iter()
                .map(|&node| {
                    *losses
                        .entry(node)
                        .and_modify(|count| *count += 1)
                        .or_insert(1)
                })
                .max();
            if lost > Some(retries) {
                let log = std::fs::read_to_string(wave.folder.join(format!("{id}.log")));
                let log = log.unwrap_or_else(|_| {
                    format!(
                        "It left no log; can the workers reach {}?",
                        wave.folder.display()
                    )
                });
                bail!(
                    "Slurm task {id} is {state}, and its work was tried {} time(s). {}",
                    retries + 1,
                    log.trim()
                );
            }
            observer.warn(&format!(
                "Slurm task {id} is {state}; its {} unfinished nodes go out again",
                nodes.len()
            ));
        }
    }
}
