//! Running a manifest: the library's front door.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use crate::cluster::{self, Slurm};
use crate::engine::{Cancellation, Graph, Node, Observer, Policy, Run, Watch};
use crate::error::{At, Result, ensure, guarded};
use crate::manifest::{self, Manifest};
use crate::results::computed::Computed;
use crate::results::plan::{self, StagePlan};
use crate::results::summary::Summary;
use crate::results::write::Writer;
use crate::results::{Results, StageInfo};
use crate::stages::KINDS;
use crate::store::Store;

/// A valid manifest, expanded into its nodes, with its input files hashed.
pub struct Pipeline {
    pub(crate) manifest: Manifest,
    pub(crate) graph: Graph,
}

/// Where and how to run.
#[derive(Debug, Clone)]
pub struct RunOptions {
    /// The cache folder.
    pub cache: PathBuf,
    /// The results folder.
    pub out: PathBuf,
    /// The stages wanted, with their ancestors; all if empty.
    pub stages: Vec<String>,
    /// Runs the stale nodes on a cluster.
    pub slurm: Option<Slurm>,
    /// Keep a clone of it to stop the run from another thread, or from the observer.
    pub cancellation: Cancellation,
}

impl RunOptions {
    /// A local run of every stage.
    pub fn new(cache: impl Into<PathBuf>, out: impl Into<PathBuf>) -> Self {
        RunOptions {
            cache: cache.into(),
            out: out.into(),
            stages: Vec::new(),
            slurm: None,
            cancellation: Cancellation::default(),
        }
    }
}

impl Pipeline {
    /// Checks the manifest and expands it. The error lists every fault, each with its file and line.
    pub fn new(manifest: Manifest) -> Result<Pipeline> {
        Self::build(manifest, Some(false))
    }

    /// Like `new`, and also reads the headers of workbooks and other files that must be read whole.
    pub fn checked(manifest: Manifest) -> Result<Pipeline> {
        Self::build(manifest, Some(true))
    }

    fn build(manifest: Manifest, inspect: Option<bool>) -> Result<Pipeline> {
        let unzipped = Results::crate_of(&manifest);
        let resolve = |pattern: &_| {
            let packed = unzipped
                .as_ref()
                .and_then(|results| results.packed_files(pattern));
            packed.map_or_else(|| manifest.files(pattern), Ok)
        };
        let graph = manifest::build(
            &manifest,
            &manifest::Options {
                kinds: KINDS,
                resolve: &resolve,
                inspect,
            },
        )?;
        Ok(Pipeline { manifest, graph })
    }

    /// The pipeline behind `results`, with its recorded input files, which may also be in `inputs`.
    pub(crate) fn recorded(results: &Results, inputs: Option<&Path>) -> Result<Pipeline> {
        let (manifest, resolve) = (results.manifest()?, |pattern: &_| {
            results.recorded_files(pattern, inputs)
        });
        let graph = manifest::build(
            &manifest,
            &manifest::Options {
                kinds: KINDS,
                resolve: &resolve,
                inspect: None,
            },
        )?;
        Ok(Pipeline { manifest, graph })
    }

    /// The number of nodes.
    pub fn nodes(&self) -> usize {
        self.graph.node_count()
    }

    /// Looks the `needed` stages up, and computes the stale nodes that `computes` allows.
    pub(crate) fn evaluate<'a>(
        &'a self,
        store: &'a Store,
        needed: &[bool],
        computes: &(dyn Fn(usize) -> bool + Sync),
    ) -> Result<Run<'a>> {
        Run::execute(
            &self.graph,
            store,
            &Policy {
                stages: needed,
                computes,
                failures: &HashMap::new(),
            },
        )
    }

    /// What `run` would compute, and why.
    pub fn plan(&self, options: &RunOptions) -> Result<Vec<StagePlan>> {
        let needed = self.graph.needed_for(&options.stages)?;
        let store = Store::open(&[&options.cache]);
        let run = self.evaluate(&store, &needed, &|_| false)?;
        Ok(plan::explain(
            &run,
            &needed,
            Results::open(&options.out).ok().as_ref(),
        ))
    }

    /// Computes the stale nodes and writes the results. A failed node is counted, not returned as an error.
    pub fn run(&self, options: &RunOptions, observer: &dyn Observer) -> Result<Summary> {
        self.begin(options)?.finish(observer)
    }

    /// Computes every stage as a run does, but keeps no cache and writes no results. The manifest
    /// may have no sweep. The first node that fails ends it, and its error keeps its kind.
    pub fn compute(
        manifest: Manifest,
        observer: &dyn Observer,
        cancellation: Cancellation,
    ) -> Result<Vec<Computed>> {
        let graph = &Self::build(manifest, None)?.graph;
        ensure!(
            graph.stages.iter().all(|stage| stage.cases.len() == 1),
            "a sweep needs a run with a results folder"
        );
        let scratch = tempfile::tempdir().at("making a temporary folder")?;
        Store::create(scratch.path())?;
        let store = Store::open(&[scratch.path()]);

        // A node's outcome keeps only the text of its error.
        let first_error = OnceLock::new();
        let task = |node: Node| {
            let output = guarded(|| node.variant().task.run(node));
            output.inspect_err(|error| _ = first_error.set(error.clone()))
        };
        let all = vec![true; graph.stages.len()];
        let policy = Policy {
            stages: &all,
            computes: &|_| first_error.get().is_none(),
            failures: &HashMap::new(),
        };
        let watch = Watch {
            observer,
            cancellation,
        };
        let run = Run::idle(graph, &store).watched(watch);
        let run = run.substituting(&task).settle(&policy)?;
        if let Some(error) = first_error.get() {
            return Err(error.clone());
        }
        let outline = StageInfo::all(graph, &all);
        let stages = graph.stages.iter().zip(&outline);
        stages
            .map(|(stage, info)| Computed::of(&run, run.node(stage.first), info))
            .collect()
    }

    /// The part of a run that only a bad call can fail.
    pub(crate) fn begin<'a>(&'a self, options: &'a RunOptions) -> Result<PreparedRun<'a>> {
        let needed = self.graph.needed_for(&options.stages)?;
        let writer = Writer::begin(
            &options.out,
            &self.manifest,
            &self.graph,
            &needed,
            &options.stages,
        )?;
        Store::create(&options.cache)?;
        Ok(PreparedRun {
            pipeline: self,
            options,
            needed,
            writer,
        })
    }
}

pub(crate) struct PreparedRun<'a> {
    pipeline: &'a Pipeline,
    options: &'a RunOptions,
    needed: Vec<bool>,
    writer: Writer,
}

impl PreparedRun<'_> {
    pub fn finish(self, observer: &dyn Observer) -> Result<Summary> {
        let PreparedRun {
            pipeline,
            options,
            needed,
            writer,
        } = self;
        let graph = &pipeline.graph;
        let store = Arc::new(Store::open(&[&options.cache]));
        let jobs = Arc::new(cluster::Jobs::default());
        // Stages that were not asked for keep their tables, if the cache still holds them.
        let mut looked_up = writer.earlier_stages(graph);
        for (is_looked_up, is_needed) in looked_up.iter_mut().zip(&needed) {
            *is_looked_up |= is_needed;
        }
        let looked_up = graph.with_ancestors(looked_up);
        let counted = if options.slurm.is_some() {
            &needed
        } else {
            &looked_up
        };
        observer.started(
            graph.nodes_in(counted),
            stopper(&options.cancellation, &store, &jobs),
        );

        let mut watch = Watch {
            observer,
            cancellation: options.cancellation.clone(),
        };
        let mut remote = cluster::Remote::default();
        if let Some(slurm) = &options.slurm {
            let study = cluster::Study {
                manifest: &pipeline.manifest,
                graph,
                needed: &needed,
            };
            let campaign = cluster::Campaign::new(study, &store, &options.cache)?;
            remote = cluster::run(slurm, &campaign, &jobs, &watch)?;
            // Its nodes have been counted as they settled.
            watch.observer = &();
        }
        let policy = Policy {
            stages: &looked_up,
            computes: &|node| needed[graph.stage_of(node)],
            failures: &remote.failures,
        };
        let run = store.flushing(|| Run::idle(graph, &store).watched(watch).settle(&policy))?;
        let is_included =
            |stage: usize| needed[stage] || looked_up[stage] && run.nodes(stage).all(Node::is_done);
        let included = graph.with_ancestors((0..needed.len()).map(is_included).collect());
        let outline = writer.finish(&run, &included, observer)?;
        store.flush()?;
        for damage in store.damage() {
            observer.warn(&format!(
                "the cache was damaged, and what it lost was computed again: {damage}"
            ));
        }
        store.tidy();

        let asked = StageInfo::all(run.graph, &needed);
        let mut summary = Summary::default();
        let written = (0..needed.len())
            .filter(|&stage| included[stage])
            .zip(&outline);
        for (stage, info) in written.filter(|&(stage, _)| needed[stage]) {
            summary.add(&run, stage, info, &asked, &remote.executed);
        }
        Ok(summary)
    }
}

/// What an observer calls before the process ends.
fn stopper(
    cancellation: &Cancellation,
    store: &Arc<Store>,
    jobs: &Arc<cluster::Jobs>,
) -> Arc<dyn Fn() + Send + Sync> {
    let cancellation = cancellation.clone();
    let store = Arc::downgrade(store);
    let jobs = jobs.clone();
    Arc::new(move || {
        cancellation.cancel();
        if let Some(store) = store.upgrade() {
            _ = store.flush();
        }
        jobs.cancel();
    })
}
