//! Stages, their cases and their edges. A node is one case of one stage, known by its position among all.

use std::any::Any;
use std::ops::Range;

use blake3::Hash;

use super::{CODE_DIGEST, Task};
use crate::error::{Result, unknown};
use crate::io::InputFiles;
use crate::param::Seed;
use crate::table::{Cell, Column, Type};

pub(crate) struct Graph {
    pub axes: Vec<Axis>,
    /// Parents come before children.
    pub stages: Vec<Stage>,
}

#[derive(Debug, Clone)]
pub(crate) struct Axis {
    pub name: String,
    pub kind: Type,
    pub labels: Vec<Cell>,
}

/// Combinations of some axes' values, each coded as one mixed-radix number, ascending.
#[derive(Debug, Clone)]
pub(crate) struct Cases {
    pub axes: Vec<usize>,
    pub sizes: Vec<usize>,
    pub codes: Vec<u32>,
}

/// Something that varies along fewer axes than its stage, kept once for each of their combinations.
pub(crate) struct Family<T> {
    pub cases: Cases,
    pub members: Vec<T>,
}

/// What is true of every stage of a kind.
#[derive(Debug)]
pub(crate) struct Traits {
    pub name: &'static str,
    pub summary: &'static str,
    /// The type of its artifact; empty if it passes on its first input's.
    pub gives: &'static str,
    /// What data that it reads is used for.
    pub role: &'static str,
    pub seeded: bool,
    /// Its consumers may read its inputs, so its output's hash covers theirs.
    pub exposes_inputs: bool,
    /// It looks at where its inputs came from, so its key covers all its ancestors' keys.
    pub reads_lineage: bool,
    /// The columns that the audit wants filled in every row of a node that succeeded.
    pub required_columns: &'static [&'static str],
}

pub(crate) struct Stage {
    pub name: String,
    pub traits: &'static Traits,
    pub gives: &'static str,
    /// The position of its first node.
    pub first: usize,
    /// The longest path to it from a stage with no inputs.
    pub level: usize,
    pub cases: Cases,
    pub edges: Vec<Edge>,
    pub variants: Family<Variant>,
    pub seeds: Family<Seed>,
    pub columns: Vec<Column>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Reads {
    Artifact,
    Table,
}

pub(crate) struct Edge {
    pub name: &'static str,
    pub stage: usize,
    pub reads: Reads,
    /// The axes along which it reads a whole group, failed cases included.
    pub gathered: Option<Vec<usize>>,
    /// Where each case's parents start in `parents`.
    pub starts: Vec<u32>,
    pub parents: Vec<u32>,
}

/// One set of a stage's parameters.
pub(crate) struct Variant {
    pub task: Box<dyn Task>,
    /// Canonical JSON, with defaults filled in.
    pub parameters: String,
    pub files: InputFiles,
    /// Of the code, the kind, the parameters and the files' contents.
    pub digest: Hash,
}

impl Traits {
    pub const fn new(
        name: &'static str,
        gives: &'static str,
        role: &'static str,
        summary: &'static str,
    ) -> Traits {
        Traits {
            name,
            summary,
            gives,
            role,
            seeded: false,
            exposes_inputs: false,
            reads_lineage: false,
            required_columns: &[],
        }
    }
}

impl Variant {
    pub fn new(kind: &str, task: Box<dyn Task>, parameters: String, files: InputFiles) -> Variant {
        let digest = Self::digest(CODE_DIGEST, kind, &parameters, &files);
        Variant {
            task,
            parameters,
            files,
            digest,
        }
    }

    /// Its task, if that is a `T`.
    pub fn task<T: Any>(&self) -> Option<&T> {
        (&*self.task as &dyn Any).downcast_ref()
    }

    pub fn digest(code: &str, kind: &str, parameters: &str, files: &InputFiles) -> Hash {
        let content = |file: &crate::io::InputFile| {
            let mut content = format!("{:?} {}", file.format(), file.hash);
            // A folder such as `run=a` is a column's value, where the stage names that column.
            for (name, value) in file.partitions() {
                if parameters
                    .to_lowercase()
                    .contains(&format!("{:?}", name.to_lowercase()))
                {
                    content += &format!(" {name}={value}");
                }
            }
            content
        };
        let contents = |files: &[crate::io::InputFile]| files.iter().map(content).collect();
        let contents: Vec<Vec<String>> = files.0.iter().map(|(_, files)| contents(files)).collect();
        blake3::hash(
            serde_json::json!([code, kind, parameters, contents])
                .to_string()
                .as_bytes(),
        )
    }
}

impl Axis {
    pub fn position(axes: &[Axis], name: &str) -> Result<usize> {
        axes.iter()
            .position(|axis| axis.name == name)
            .ok_or_else(|| unknown("axis", name, axes.iter().map(|axis| &axis.name)))
    }

    /// The position of the value that a user typed.
    pub fn find(&self, text: &str) -> Result<usize> {
        let missing = || {
            unknown(
                &format!("value of `{}`:", self.name),
                text,
                self.labels.iter().map(Cell::to_string),
            )
        };
        self.labels
            .iter()
            .position(|label| label.matches(text))
            .ok_or_else(missing)
    }
}

impl Cases {
    pub fn len(&self) -> usize {
        self.codes.len()
    }

    /// The position on `axis` of case `i`, if these cases vary along it.
    pub fn value(&self, i: usize, axis: usize) -> Option<usize> {
        let place = self.axes.iter().position(|&own| own == axis)?;
        let stride: usize = self.sizes[place + 1..].iter().product();
        Some(self.codes[i] as usize / stride % self.sizes[place])
    }

    /// One number for where case `i` is on `axes`, the same in all stages that vary along them.
    pub fn code_along(&self, i: usize, axes: &[usize]) -> usize {
        let sizes = self.axes.iter().zip(&self.sizes);
        let along = sizes.filter(|(axis, _)| axes.contains(axis));
        along.fold(0, |code, (&axis, size)| {
            code * size + self.value(i, axis).unwrap_or(0)
        })
    }

    /// Writes case `i` into `case`, which has a slot for every axis of the sweep.
    pub fn fill(&self, i: usize, case: &mut [usize]) {
        let mut code = self.codes[i];
        for (&axis, &size) in self.axes.iter().zip(&self.sizes).rev() {
            case[axis] = (code % size as u32) as usize;
            code /= size as u32;
        }
    }

    pub fn find(&self, case: &[usize]) -> Option<usize> {
        self.position(|axis| case[axis])
    }

    fn position(&self, value: impl Fn(usize) -> usize) -> Option<usize> {
        let code = self
            .axes
            .iter()
            .zip(&self.sizes)
            .fold(0, |code, (&axis, size)| code * size + value(axis));
        // With nothing excluded, a code is its own position.
        if self.codes.get(code) == Some(&(code as u32)) {
            Some(code)
        } else {
            self.codes.binary_search(&(code as u32)).ok()
        }
    }

    /// Each axis of case `i` with its label.
    pub fn labels<'a>(
        &'a self,
        i: usize,
        axes: &'a [Axis],
    ) -> impl Iterator<Item = (&'a str, &'a Cell)> {
        self.axes.iter().map(move |&axis| {
            (
                axes[axis].name.as_str(),
                &axes[axis].labels[self.value(i, axis).unwrap_or(0)],
            )
        })
    }

    pub fn describe(&self, i: usize, axes: &[Axis]) -> String {
        self.labels(i, axes)
            .map(|(name, label)| format!("{name}={label}"))
            .collect::<Vec<_>>()
            .join(", ")
    }
}

impl<T> Family<T> {
    /// The member for case `i` of `cases`.
    pub fn of(&self, cases: &Cases, i: usize) -> &T {
        let position = self
            .cases
            .position(|axis| cases.value(i, axis).unwrap_or(0));
        &self.members[position.expect("what excludes a member excludes the cases that use it")]
    }
}

impl Stage {
    pub fn nodes(&self) -> Range<usize> {
        self.first..self.first + self.cases.len()
    }
}

impl Edge {
    pub fn parents_of(&self, case: usize) -> &[u32] {
        &self.parents[self.starts[case] as usize..self.starts[case + 1] as usize]
    }
}

impl Graph {
    pub fn node_count(&self) -> usize {
        self.stages.last().map_or(0, |stage| stage.nodes().end)
    }

    /// The number of nodes in the stages that are marked.
    pub fn nodes_in(&self, marked: &[bool]) -> usize {
        let stages = self
            .stages
            .iter()
            .zip(marked)
            .filter(|(_, marked)| **marked);
        stages.map(|(stage, _)| stage.cases.len()).sum()
    }

    pub fn stage_named(&self, name: &str) -> Result<usize> {
        let names = self.stages.iter().map(|stage| &stage.name);
        names
            .clone()
            .position(|known| known == name)
            .ok_or_else(|| unknown("stage", name, names))
    }

    pub fn stage_of(&self, node: usize) -> usize {
        self.stages
            .partition_point(|stage| stage.nodes().end <= node)
    }

    /// Marks the ancestors of the stages that are marked.
    pub fn with_ancestors(&self, mut marked: Vec<bool>) -> Vec<bool> {
        for (i, stage) in self.stages.iter().enumerate().rev() {
            if marked[i] {
                for edge in &stage.edges {
                    marked[edge.stage] = true;
                }
            }
        }
        marked
    }

    /// For each stage, the deepest level of a `needed` stage that reads its artifacts, or else its own.
    pub(super) fn last_readers(&self, needed: &[bool]) -> Vec<usize> {
        let mut levels: Vec<usize> = self.stages.iter().map(|stage| stage.level).collect();
        for (i, stage) in self
            .stages
            .iter()
            .enumerate()
            .rev()
            .filter(|&(i, _)| needed[i])
        {
            let is_transparent = stage.traits.exposes_inputs || stage.traits.gives.is_empty();
            let level = if is_transparent {
                levels[i]
            } else {
                stage.level
            };
            for edge in stage
                .edges
                .iter()
                .filter(|edge| edge.reads == Reads::Artifact)
            {
                levels[edge.stage] = levels[edge.stage].max(level);
            }
        }
        levels
    }

    /// Marks a node and its ancestors.
    pub fn ancestry(&self, node: usize) -> Vec<bool> {
        let mut marked = vec![false; self.node_count()];
        let mut unvisited = vec![node];
        while let Some(node) = unvisited.pop() {
            if marked[node] {
                continue;
            }
            marked[node] = true;
            let stage = &self.stages[self.stage_of(node)];
            for edge in &stage.edges {
                let parents = edge.parents_of(node - stage.first);
                unvisited.extend(parents.iter().map(|&parent| parent as usize));
            }
        }
        marked
    }

    /// Which stages are needed for those named; all, if none is.
    pub fn needed_for(&self, targets: &[String]) -> Result<Vec<bool>> {
        let mut marked = vec![targets.is_empty(); self.stages.len()];
        for name in targets {
            marked[self.stage_named(name)?] = true;
        }
        Ok(self.with_ancestors(marked))
    }
}
