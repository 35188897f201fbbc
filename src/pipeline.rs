//! Running a manifest: the library's front door.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Serialize;

use crate::cluster::{self, Slurm};
use crate::engine::{Cancellation, Graph, Node, Observer, Outcome, Policy, Run, Watch};
use crate::error::Result;
use crate::io::InputFile;
use crate::manifest::{self, Manifest};
use crate::reading::SAMPLE;
use crate::results::findings::{Finding, findings, has_findings};
use crate::results::plan::{self, StagePlan};
use crate::results::write::{Writer, columns_of, rows_of};
use crate::results::{Results, StageInfo};
use crate::stages::KINDS;
use crate::store::Store;
use crate::table::Table;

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

/// How nodes ended. Each is counted once.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
pub struct Counts {
    /// Computed in this run.
    pub executed: usize,
    /// Found in the cache, or equal to another node of this run.
    pub cached: usize,
    /// Ended in an error.
    pub failed: usize,
    /// Not run, because an input failed.
    pub skipped: usize,
}

/// What a run did and found.
#[derive(Debug)]
pub struct Summary {
    /// Over all stages.
    pub total: Counts,
    /// For each stage.
    pub stages: Vec<(String, Counts)>,
    /// Verdicts, advice, scores and errors in plain words.
    pub findings: Vec<Finding>,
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
        let resolve = |pattern: &_| InputFile::find(manifest.folder(), pattern);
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

    pub(crate) fn outline(&self) -> Vec<StageInfo> {
        StageInfo::all(&self.graph, &vec![true; self.graph.stages.len()])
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
        let (needed, store) = (
            self.graph.needed_for(&options.stages)?,
            Store::open(&[&options.cache]),
        );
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
        let (graph, store, jobs) = (
            &pipeline.graph,
            Arc::new(Store::open(&[&options.cache])),
            Arc::new(cluster::Jobs::default()),
        );
        let stages: Vec<usize> = (0..needed.len()).filter(|&stage| needed[stage]).collect();
        let stop = {
            let (store, jobs) = (Arc::downgrade(&store), jobs.clone());
            let cancellation = options.cancellation.clone();
            move || {
                cancellation.cancel();
                jobs.cancel();
                store
                    .upgrade()
                    .into_iter()
                    .for_each(|store| _ = store.flush());
            }
        };
        observer.started(
            stages
                .iter()
                .map(|&stage| graph.stages[stage].cases.len())
                .sum(),
            Arc::new(stop),
        );
        let remote = options.slurm.as_ref().map(|slurm| {
            cluster::run(
                slurm,
                pipeline,
                (&store, &options.cache),
                &needed,
                &jobs,
                observer,
            )
        });
        let cluster::Remote { executed, failures } = remote.transpose()?.unwrap_or_default();
        let watch = Watch {
            // The cluster's nodes have been counted as they settled.
            observer: if options.slurm.is_some() {
                &()
            } else {
                observer
            },
            cancellation: options.cancellation.clone(),
        };
        let policy = Policy {
            stages: &needed,
            computes: &|_| true,
            failures: &failures,
        };
        let run = store.flushing(|| Run::idle(graph, &store).watched(watch).settle(&policy))?;
        writer.finish(&run, &needed)?;
        store.flush()?;
        store.damage().iter().for_each(|damage| {
            observer.warn(&format!(
                "the cache was damaged, and what it lost was computed again: {damage}"
            ))
        });
        store.tidy();

        let count = |mut counts: Counts, node: Node| {
            *match node.outcome() {
                Outcome::Done {
                    executed: false, ..
                } if !executed.contains(&node.id()) => &mut counts.cached,
                Outcome::Done { .. } => &mut counts.executed,
                Outcome::Failed(_) => &mut counts.failed,
                _ => &mut counts.skipped,
            } += 1;
            counts
        };
        let outline = pipeline.outline();
        let found = |&stage: &usize| {
            // Of a large stage, the first nodes and the first failures speak for it.

            let nodes = run.nodes(stage).filter(|node| node.case < SAMPLE).chain(
                run.nodes(stage)
                    .skip(SAMPLE)
                    .filter(|node| !node.is_done())
                    .take(SAMPLE),
            );
            let has_findings = has_findings(&outline[stage]);
            let is_telling = |node: &Node| has_findings || !node.is_done();
            findings(
                &outline[stage],
                &Table {
                    columns: columns_of(graph, &graph.stages[stage]),
                    rows: nodes.filter(is_telling).flat_map(rows_of).collect(),
                },
            )
        };
        Ok(Summary {
            total: stages
                .iter()
                .flat_map(|&stage| run.nodes(stage))
                .fold(Counts::default(), count),
            stages: stages
                .iter()
                .map(|&stage| {
                    (
                        graph.stages[stage].name.clone(),
                        run.nodes(stage).fold(Counts::default(), count),
                    )
                })
                .collect(),
            findings: stages.iter().flat_map(found).collect(),
        })
    }
}
