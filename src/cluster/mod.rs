//! Runs the stale nodes on a Slurm cluster, wave by wave, until the cache holds them all.

mod queue;
mod slurm;
mod wave;

use std::collections::{HashMap, HashSet};
use std::time::Instant;

use crate::engine::{Watch, slices};
use crate::error::{Result, bail, ensure};
pub(crate) use queue::Jobs;
use queue::Queue;
pub use slurm::Slurm;
pub(crate) use wave::{Assignment, Campaign, Study};
use wave::{Failures, Wave, is_pending, patiently};

pub(crate) const MAX_SHARDS: usize = 100_000;

/// What the workers did.
#[derive(Default)]
pub(crate) struct Remote {
    pub executed: HashSet<usize>,
    pub failures: Failures,
}

pub(crate) fn run(
    settings: &Slurm,
    campaign: &Campaign,
    jobs: &Jobs,
    watch: &Watch,
) -> Result<Remote> {
    let shards = settings.shards.unwrap_or(16);
    ensure!(
        (1..=MAX_SHARDS).contains(&shards),
        "`shards` must be from 1 to {MAX_SHARDS}, not {shards}"
    );
    slurm::ensure_installed()?;
    let survey = campaign.survey()?;
    let stale: HashSet<usize> = campaign.pending(&survey).map(|node| node.id()).collect();
    drop(survey);
    let total = campaign.study.graph.nodes_in(campaign.study.needed);
    watch.observer.settled(total - stale.len(), false);

    // The name is all that a later run needs to find the jobs of one that died.
    let folder = blake3::hash(campaign.folder.as_os_str().as_encoded_bytes());
    let name = format!("koopflow-{}", &folder.to_hex()[..16]);
    let mut driver = Driver {
        queue: Queue::new(name.clone(), jobs, watch),
        pending: stale.len(),
        losses: HashMap::new(),
        name,
        settings,
        campaign,
        watch,
    };
    let failures = driver.all_waves(shards);
    if watch.cancellation.is_cancelled() {
        driver.queue.cancel();
        watch.cancellation.check()?;
    }
    Ok(Remote {
        executed: stale,
        failures: failures?,
    })
}

struct Driver<'a> {
    settings: &'a Slurm,
    campaign: &'a Campaign<'a>,
    watch: &'a Watch<'a>,
    name: String,
    queue: Queue<'a>,
    /// The nodes that the observer still takes to be stale.
    pending: usize,
    /// How often each node went out and did not come back.
    losses: HashMap<usize, usize>,
}

impl Driver<'_> {
    fn all_waves(&mut self, shards: usize) -> Result<Failures> {
        if !self.queue.is_idle()? {
            self.wait()?;
        }
        loop {
            let failures = self.campaign.failures();
            let Some(wave) = self.campaign.next_wave(&self.campaign.survey()?, shards)? else {
                return Ok(failures);
            };
            let ids = self.submit(&wave)?;
            self.wait()?;
            for (id, nodes) in self.unfinished(&wave, &ids)? {
                self.note_loss(&wave, id, &nodes)?;
            }
        }
    }

    /// Submits the wave as job arrays, and returns each task's id.
    fn submit(&mut self, wave: &Wave) -> Result<Vec<String>> {
        let size = self.settings.array_size.unwrap_or(1000).max(1);
        let mut ids = Vec::new();
        for tasks in slices(0..wave.tasks.len(), size) {
            self.watch.cancellation.check()?;
            let mut sbatch = self.settings.array(&self.name, wave, tasks.clone())?;
            let job = self.queue.submit(&mut sbatch)?;
            ids.extend((0..tasks.len()).map(|task| format!("{job}_{task}")));
        }
        Ok(ids)
    }

    /// Returns once all tasks have ended, and tells the observer as nodes settle.
    fn wait(&mut self) -> Result<()> {
        let began = Instant::now();
        loop {
            self.queue.pause(began)?;
            let is_idle = self.queue.is_idle()?;
            let pending = self.campaign.pending(&self.campaign.survey()?).count();
            self.watch
                .observer
                .settled(self.pending.saturating_sub(pending), true);
            self.pending = pending;
            if is_idle {
                return Ok(());
            }
        }
    }

    /// The tasks that left nodes stale, each with those nodes.
    fn unfinished<'i>(&self, wave: &Wave, ids: &'i [String]) -> Result<Vec<(&'i str, Vec<usize>)>> {
        let mut unfinished = Vec::new();
        patiently(|| {
            self.watch.cancellation.check()?;
            let run = self.campaign.survey()?;
            unfinished.clear();
            let mut is_late = false;
            for (id, nodes) in ids.iter().zip(&wave.tasks) {
                let mut left = nodes.clone();
                left.retain(|&node| is_pending(run.node(node)));
                if !left.is_empty() {
                    // What a completed task wrote may still be on its way to this host.
                    is_late |= self
                        .queue
                        .tasks
                        .get(id)
                        .is_some_and(|task| task.state == "COMPLETED");
                    unfinished.push((id.as_str(), left));
                }
            }
            Ok((!is_late).then_some(()))
        })?;
        Ok(unfinished)
    }

    /// Warns that a task's nodes go out again, or fails if they have gone out too often.
    fn note_loss(&mut self, wave: &Wave, id: &str, nodes: &[usize]) -> Result<()> {
        let state = match self.queue.tasks.get(id).filter(|task| task.has_ended()) {
            Some(task) => format!("{} (reason: {})", task.state, task.reason),
            None => "no longer listed".into(),
        };
        let mut tries = 0;
        for &node in nodes {
            let losses = self.losses.entry(node).or_default();
            *losses += 1;
            tries = tries.max(*losses);
        }
        if tries > self.settings.retries.unwrap_or(3) {
            let log = std::fs::read_to_string(wave.folder.join(format!("{id}.log")));
            let log = log.unwrap_or_else(|_| {
                format!(
                    "It left no log; can the workers reach {}?",
                    wave.folder.display()
                )
            });
            bail!(Io: "Slurm task {id} is {state}, and its work was tried {tries} time(s). {}", log.trim());
        }
        let count = nodes.len();
        self.watch.observer.warn(&format!(
            "Slurm task {id} is {state}; its {count} unfinished nodes go out again"
        ));
        Ok(())
    }
}
