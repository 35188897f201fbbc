//! Divides stale work among tasks that share only the cache folder. It knows no scheduler.
//!
//! Work goes out in waves. Within a wave no task needs another's results; what does waits for the next.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::engine::{CODE_DIGEST, Node, Observer, Outcome, Policy, Run};
use crate::error::{At, Result, ensure};
use crate::manifest::{Manifest, yaml};
use crate::pipeline::Pipeline;
use crate::store::Store;

const FORMAT: u32 = 1;
const ORDERS: &str = "wave.json";
/// How long a file may take to show on another host: twice the longest that NFS caches a listing by default.
const PATIENCE: Duration = Duration::from_secs(120);

/// The errors of failed nodes, which the cache never holds.
pub(crate) type Failures = HashMap<usize, String>;

/// What the tasks of one wave read.
#[derive(Serialize, Deserialize)]
struct Orders {
    format: u32,
    code: String,
    /// Of the code, the manifest and the input files.
    study: String,
    manifest_path: PathBuf,
    manifest: String,
    needed: Vec<bool>,
    failures: Failures,
    tasks: Vec<Vec<usize>>,
}

/// One run's work, with a folder in the cache that lasts until all of it is done.
pub(crate) struct Campaign<'a> {
    pipeline: &'a Pipeline,
    store: &'a Store,
    needed: &'a [bool],
    pub folder: PathBuf,
}

pub(crate) struct Wave {
    pub folder: PathBuf,
    /// Each task's nodes.
    pub tasks: Vec<Vec<usize>>,
}

/// Tries until there is an answer, or until a file that is late would have shown.
pub(super) fn patiently<T>(mut attempt: impl FnMut() -> Result<Option<T>>) -> Result<Option<T>> {
    let began = Instant::now();
    loop {
        match attempt()? {
            None if began.elapsed() < PATIENCE => {
                std::thread::sleep(Duration::from_millis(100).max(began.elapsed() / 4))
            }
            answer => return Ok(answer),
        }
    }
}

fn study_of(pipeline: &Pipeline, needed: &[bool]) -> String {
    let mut hasher = blake3::Hasher::new();
    hasher.update(format!("{needed:?}{}", pipeline.manifest.document).as_bytes());
    pipeline
        .graph
        .stages
        .iter()
        .flat_map(|stage| &stage.variants.members)
        .for_each(|variant| _ = hasher.update(variant.digest.as_bytes()));
    hasher.finalize().to_hex()[..24].to_owned()
}

fn report_path(wave: &Path, task: usize) -> PathBuf {
    wave.join(format!("{task}.done"))
}

pub(super) fn is_pending(node: Node) -> bool {
    matches!(node.outcome(), Outcome::Stale)
}

impl<'a> Campaign<'a> {
    pub fn new(
        pipeline: &'a Pipeline,
        store: &'a Store,
        cache: &Path,
        needed: &'a [bool],
    ) -> Result<Self> {
        let folder = cache
            .canonicalize()
            .at(cache.display())?
            .join("jobs")
            .join(study_of(pipeline, needed));
        Ok(Campaign {
            pipeline,
            store,
            needed,
            folder,
        })
    }

    /// What the tasks of all waves so far have reported.
    pub fn failures(&self) -> Failures {
        let files = |folder: PathBuf| {
            folder
                .read_dir()
                .into_iter()
                .flatten()
                .flatten()
                .map(|entry| entry.path())
        };
        let reports = files(self.folder.clone())
            .flat_map(files)
            .filter(|path| path.extension().is_some_and(|end| end == "done"));
        reports
            .filter_map(|path| serde_json::from_slice::<Failures>(&std::fs::read(path).ok()?).ok())
            .flatten()
            .collect()
    }

    /// The state of every node now.
    pub fn survey(&self) -> Result<Run<'a>> {
        let failures = self.failures();
        self.store.refresh();
        let policy = Policy {
            stages: self.needed,
            computes: &|_| false,
            failures: &failures,
        };
        Run::execute(&self.pipeline.graph, self.store, &policy)
    }

    pub fn pending<'r>(&self, run: &'r Run) -> impl Iterator<Item = Node<'r>> {
        (0..self.needed.len())
            .filter(|&stage| self.needed[stage])
            .flat_map(|stage| run.nodes(stage))
            .filter(|node| is_pending(*node))
    }

    /// Writes the orders of the next wave, or removes the campaign's folder if nothing is left.
    pub fn next_wave(&self, run: &Run, shards: usize) -> Result<Option<Wave>> {
        let tasks = divide(run, self.pending(run).collect(), shards);
        if tasks.is_empty() {
            _ = std::fs::remove_dir_all(&self.folder);
            return Ok(None);
        }
        let manifest = &self.pipeline.manifest;
        let orders = Orders {
            format: FORMAT,
            code: CODE_DIGEST.into(),
            study: study_of(self.pipeline, self.needed),
            manifest_path: std::path::absolute(manifest.path()).at(manifest.path().display())?,
            manifest: yaml::to_text(&manifest.document),
            needed: self.needed.to_vec(),
            failures: self.failures(),
            tasks,
        };
        let folder = self.folder.join(format!(
            "wave-{}-{}",
            chrono::Utc::now().timestamp_micros(),
            std::process::id()
        ));
        std::fs::create_dir_all(&folder).at(folder.display())?;
        crate::io::write_bytes(
            &folder.join(ORDERS),
            &serde_json::to_vec(&orders).at(ORDERS)?,
        )?;
        Ok(Some(Wave {
            folder,
            tasks: orders.tasks,
        }))
    }
}

/// Nodes that are ready go round the tasks. A node follows its stale parents if they share a task,
/// unless its stage fans out from too few of them to keep every task busy.
fn divide(run: &Run, pending: Vec<Node>, shards: usize) -> Vec<Vec<usize>> {
    let mut widths = vec![0; run.graph.stages.len()];
    pending
        .iter()
        .for_each(|node| widths[run.graph.stage_of(node.id())] += 1);
    let (mut owners, mut ready, mut tasks) = (
        vec![None; run.graph.node_count()],
        HashMap::new(),
        vec![Vec::new(); shards],
    );
    for node in pending {
        let (width, turn) = (widths[run.graph.stage_of(node.id())], ready.len() % shards);
        let mut stale = node.parents().filter(|(_, parent)| is_pending(*parent));
        let owner_of = |(edge, parent): (&crate::engine::Edge, Node)| {
            owners[parent.id()].filter(|_| widths[edge.stage] >= width.min(shards))
        };
        let owner = match stale.next().map(owner_of) {
            None => Some(*ready.entry(node.key()).or_insert(turn)),
            Some(first) => first.filter(|_| stale.all(|parent| owner_of(parent) == first)),
        };
        owners[node.id()] = owner;
        owner
            .into_iter()
            .for_each(|owner| tasks[owner].push(node.id()));
    }
    tasks.retain(|nodes| !nodes.is_empty());
    tasks
}

/// Computes one task of a wave. A failed node is reported, and is no error of the task.
pub(crate) fn work(wave: &Path, task: usize, observer: &dyn Observer) -> Result<()> {
    let wave = wave
        .canonicalize()
        .at(format_args!("this host cannot reach {}", wave.display()))?;
    let path = wave.join(ORDERS);
    let bytes = patiently(|| Ok(std::fs::read(&path).ok()))?
        .map_or_else(|| std::fs::read(&path).at(path.display()), Ok)?;
    let orders: Orders = serde_json::from_slice(&bytes).at(path.display())?;
    let same_code = orders.format == FORMAT && orders.code == CODE_DIGEST;
    ensure!(
        same_code,
        "this koopflow has the code digest {CODE_DIGEST}, and the work needs {}; install one build on all hosts",
        orders.code
    );
    ensure!(
        task < orders.tasks.len(),
        "the wave has the tasks 0 to {}, and no task {task}",
        orders.tasks.len().saturating_sub(1)
    );
    let pipeline = Pipeline::new(Manifest::parse(&orders.manifest, &orders.manifest_path)?)?;
    ensure!(
        study_of(&pipeline, &orders.needed) == orders.study,
        "an input file is not what it was when the work was submitted"
    );

    let store = std::sync::Arc::new(Store::open(&[wave.ancestors().nth(3).unwrap_or(&wave)]));
    let (own, stopping) = (&orders.tasks[task], store.clone());
    observer.started(own.len(), std::sync::Arc::new(move || _ = stopping.flush()));
    let policy = Policy {
        stages: &orders.needed,
        computes: &|id| own.binary_search(&id).is_ok(),
        failures: &orders.failures,
    };
    let failures = patiently(|| {
        store.refresh();
        let run = store.flushing(|| Run::execute(&pipeline.graph, &store, &policy))?;
        let failure = |&id: &usize| {
            if let Outcome::Failed(error) = run.node(id).outcome() {
                Some((id, error.clone()))
            } else {
                None
            }
        };
        Ok((!own.iter().any(|&id| is_pending(run.node(id))))
            .then(|| own.iter().filter_map(failure).collect::<Failures>()))
    })?;
    let failures = failures.ok_or_else(|| {
        crate::error::error!("the results of the wave before never showed on this host")
    })?;
    crate::io::write_bytes(
        &report_path(&wave, task),
        &serde_json::to_vec(&failures).at("reporting")?,
    )
}
