//! Finds the scores that were taken on data which trained or chose the model.
//!
//! It follows the graph and reads no data, so it sees through splits, files loaded twice and
//! simulations that share a seed, but not through rows copied into another file.

use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::DATA;
use super::lift::LiftStage;
use super::simulate::Simulate;
use crate::engine::{Derivation, Node, Reads, Run, Source};
use crate::numerics::systems::Simulation;

/// The cases that are named; more are only counted.
const NAMED: usize = 8;
/// Answers remembered at once.
const REMEMBERED: usize = 1 << 14;

/// The nodes of a stage whose scores are on training data.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct OnTrainingData {
    pub nodes: usize,
    /// The first few, as in `degree=2, seed=0`.
    pub cases: Vec<String>,
}

/// For each stage of the graph, its scores on training data, if it has any.
pub(crate) fn on_training_data(run: &Run) -> Vec<Option<OnTrainingData>> {
    let mut search = Search::default();
    let mut is_found = vec![false; run.graph.node_count()];
    let mut stages: Vec<Option<OnTrainingData>> = Vec::new();
    for (position, stage) in run.graph.stages.iter().enumerate() {
        let has = |name: &str| stage.edges.iter().any(|edge| edge.name == name);
        let scores = stage.traits.role == "evaluated" && has("model") && has("data");
        // A summary of such scores, or a choice by them, is on training data too.
        let inherits = stage
            .edges
            .iter()
            .any(|edge| edge.reads == Reads::Table && stages[edge.stage].is_some());
        let mut found = OnTrainingData {
            nodes: 0,
            cases: Vec::new(),
        };
        if scores || inherits {
            for node in run.nodes(position).filter(|node| node.is_done()) {
                let mut tables = node
                    .parents()
                    .filter(|(edge, _)| edge.reads == Reads::Table);
                if tables.any(|(_, table)| is_found[table.id()])
                    || scores && search.has_seen_its_data(node)
                {
                    is_found[node.id()] = true;
                    found.nodes += 1;
                    if found.cases.len() < NAMED {
                        found
                            .cases
                            .push(stage.cases.describe(node.case, &run.graph.axes));
                    }
                }
            }
        }
        stages.push((found.nodes > 0).then_some(found));
    }
    stages
}

#[derive(Default)]
struct Search<'a> {
    /// The data behind each choice, which may have thousands of ancestors.
    choices: HashMap<usize, Rc<[Node<'a>]>>,
    /// Whether two data nodes overlap.
    pairs: HashMap<[usize; 2], bool>,
}

impl<'a> Search<'a> {
    fn has_seen_its_data(&mut self, score: Node<'a>) -> bool {
        let mut seen = Vec::new();
        for model in score.inputs("model") {
            self.gather(model, &mut seen);
        }
        if self.pairs.len() > REMEMBERED {
            self.pairs.clear();
        }
        score.inputs("data").any(|scored| {
            seen.iter().any(|&seen| {
                let known = self.pairs.entry([scored.id(), seen.id()]);
                *known.or_insert_with(|| overlap(scored, seen))
            })
        })
    }

    /// Adds the data nodes that shaped `node`.
    fn gather(&mut self, node: Node<'a>, found: &mut Vec<Node<'a>>) {
        let is_choice = node.producer().id() != node.id();
        if !is_choice && node.stage.gives == DATA {
            return found.extend(node.is_done().then_some(node));
        }
        if let Some(known) = is_choice.then(|| self.choices.get(&node.id())).flatten() {
            return found.extend(known.iter());
        }
        let start = found.len();
        for (_, parent) in node.parents() {
            // Given other data, a design takes nothing from that of a lift which learns nothing.
            let is_fixed_lift = parent
                .task::<LiftStage>()
                .is_some_and(|lift| !lift.options.learns());
            if !(is_fixed_lift && node.input("data").is_some()) {
                self.gather(parent, found);
            }
        }
        if is_choice {
            let mut own = found.split_off(start);
            own.sort_by_key(|data| data.id());
            own.dedup_by_key(|data| data.id());
            found.extend(&own);
            self.choices.insert(node.id(), own.into());
        }
    }
}

fn overlap(a: Node, b: Node) -> bool {
    let of_b = portions(b);
    portions(a)
        .iter()
        .any(|own| of_b.iter().any(|other| own.overlaps(other)))
}

/// Disjoint stretches of the interval from 0 to 1, ascending.
#[derive(Clone)]
struct Stretches(Vec<Range<f64>>);

impl Stretches {
    fn whole() -> Stretches {
        Stretches(Vec::from([0.0..1.0]))
    }

    /// What is left if they are laid end to end, and the fractions `kept` of that are taken.
    fn part(&self, kept: &[Range<f64>]) -> Stretches {
        let total: f64 = self.0.iter().map(|own| own.end - own.start).sum();
        let mut parts = Vec::new();
        let mut before = 0.0;
        for own in &self.0 {
            let place =
                |fraction: f64| (own.start + fraction * total - before).clamp(own.start, own.end);
            parts.extend(kept.iter().map(|kept| place(kept.start)..place(kept.end)));
            before += own.end - own.start;
        }
        parts.retain(|part| !part.is_empty());
        Stretches(parts)
    }

    fn laid_over(&self, rows: Range<f64>) -> Stretches {
        let row = |fraction: f64| rows.start + fraction * (rows.end - rows.start);
        Stretches(
            self.0
                .iter()
                .map(|own| row(own.start)..row(own.end))
                .collect(),
        )
    }

    fn meet(&self, other: &Stretches, slack: f64) -> bool {
        let shared = |a: &Range<f64>, b: &Range<f64>| a.end.min(b.end) - a.start.max(b.start);
        self.0
            .iter()
            .any(|a| other.0.iter().any(|b| shared(a, b) > slack))
    }
}

/// What a data node holds of one source.
struct Portion<'a> {
    /// The node that reads or draws the source.
    reader: Node<'a>,
    source: Source,
    episodes: Stretches,
    /// Of each episode.
    time: Stretches,
}

fn portions(data: Node) -> Vec<Portion> {
    let data = data.producer();
    let of_inputs = || data.inputs("data").flat_map(portions).collect::<Vec<_>>();
    match data.derivation() {
        Derivation::Inputs => of_inputs(),
        Derivation::Sources(sources) => {
            let whole = |source| Portion {
                reader: data,
                source,
                episodes: Stretches::whole(),
                time: Stretches::whole(),
            };
            sources.into_iter().map(whole).collect()
        }
        Derivation::Part { by_episode, kept } => {
            let mut parts = of_inputs();
            let count = parts.len() as f64;
            for (i, portion) in parts.iter_mut().enumerate() {
                if by_episode {
                    // Sources are taken to have equally many episodes.
                    let own = |fraction: f64| fraction * count - i as f64;
                    let kept = kept.clone().map(|kept| own(kept.start)..own(kept.end));
                    portion.episodes = portion.episodes.part(&kept);
                } else {
                    portion.time = portion.time.part(&kept);
                }
            }
            parts.retain(|portion| !portion.episodes.0.is_empty());
            parts
        }
    }
}

impl Portion<'_> {
    fn overlaps(&self, other: &Portion) -> bool {
        const ROUNDING: f64 = 1e-9;
        if !self.has_source_of(other) || !self.episodes.meet(&other.episodes, ROUNDING) {
            return false;
        }
        if self.source.rows == other.source.rows {
            return self.time.meet(&other.time, ROUNDING);
        }
        // One shared row holds no transition.
        self.rows().meet(&other.rows(), 1.0)
    }

    fn has_source_of(&self, other: &Portion) -> bool {
        let is_file = self
            .reader
            .files()
            .all()
            .any(|file| file.hash == self.source.id);
        if is_file {
            return self.source.id == other.source.id;
        }
        self.reader.hash(Reads::Artifact) == other.reader.hash(Reads::Artifact)
            || self.source.id == other.source.id && draw_alike(self.reader, other.reader)
    }

    /// Its stretches of time, counted in the source's rows.
    fn rows(&self) -> Stretches {
        let Range { start, end } = self.source.rows;
        let counted = || {
            let column = self
                .reader
                .stage
                .columns
                .iter()
                .position(|column| column.name == "rows")?;
            let all = self.reader.rows().first()?.get(column)?.number()?;
            Some(start as f64 + all / self.reader.sources().len() as f64)
        };
        let end = (end == usize::MAX)
            .then(counted)
            .flatten()
            .unwrap_or(end as f64);
        self.time.laid_over(start as f64..end)
    }
}

/// Whether two simulations with one seed differ only in how much they simulate.
fn draw_alike(a: Node, b: Node) -> bool {
    let recipe = |node: Node| {
        let plan = node.input("data").map(|plan| plan.hash(Reads::Artifact));
        let simulation = node.task::<Simulate>()?.0.clone();
        Some((
            Simulation {
                steps: None,
                episodes: 1,
                ..simulation
            },
            plan,
        ))
    };
    recipe(a).is_some_and(|own| Some(own) == recipe(b))
}
