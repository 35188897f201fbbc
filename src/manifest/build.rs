//! Turns a manifest into a graph, collecting every fault on the way.

use std::collections::{BTreeSet, HashMap, HashSet};

use rayon::prelude::*;
use serde_json::Value;

use super::cases;
use super::de::Bindings;
use super::kind::Prepared;
use super::outline::{self, Declared};
use super::sweep::{MAX_NODES, Sweep};
use super::{Fault, Gather, Kind, Manifest, Port, Scope};
use crate::engine::{self, Cases, Edge, Family, Graph, Variant};
use crate::error::{Result, bail, ensure, guarded};
use crate::io::{InputFile, InputFiles};
use crate::param::{Files, Seed};

pub(crate) struct Options<'a> {
    pub kinds: &'static [Kind],
    /// Finds and hashes the files that a pattern names.
    pub resolve: &'a (dyn Fn(&Files) -> Result<Vec<InputFile>> + Sync),
    /// Whether to check files' headers, and whether even where that is slow.
    pub inspect: Option<bool>,
}

pub(crate) fn build(manifest: &Manifest, options: &Options) -> Result<Graph> {
    let document = &manifest.document;
    let mut faults = outline::top_level_faults(document);
    let sweep = Sweep::read(document, &mut faults);
    let mut declared = outline::stages(document, options.kinds, &mut faults);

    let mut builder = Builder {
        sweep: &sweep,
        options,
        stages: Vec::new(),
        files: HashMap::new(),
    };
    let mut built: Vec<Option<usize>> = vec![None; declared.len()];
    for i in outline::order(&mut declared, &mut faults) {
        let stage = &declared[i];
        let Some(kind) = stage.kind else { continue };
        let parents: Option<Vec<usize>> = stage
            .inputs
            .iter()
            .map(|(_, parent)| built[*parent])
            .collect();
        match builder.stage(stage, kind, parents.filter(|_| stage.sound)) {
            Ok(stage) => {
                built[i] = Some(builder.stages.len());
                builder.stages.push(stage);
            }
            Err(found) => faults.extend(
                found
                    .into_iter()
                    .map(|fault| fault.under(stage.name).under("stages")),
            ),
        }
    }
    if !faults.is_empty() {
        return Err(manifest.explain(&faults));
    }
    let stages = builder.stages;
    Ok(Graph {
        axes: sweep.axes,
        stages,
    })
}

struct Builder<'a> {
    sweep: &'a Sweep,
    options: &'a Options<'a>,
    stages: Vec<engine::Stage>,
    files: HashMap<Files, Result<Vec<InputFile>>>,
}

type Faults = Vec<Fault>;

fn fault(cause: impl ToString) -> Faults {
    vec![Fault::new(&[], cause)]
}

/// A stage's parameters for one case, and the file patterns among them.
struct Parsed {
    prepared: Prepared,
    patterns: Vec<Files>,
}

/// An edge before its cases are linked.
struct Wanted<'a> {
    port: &'static Port,
    parent: usize,
    gather: Option<&'a Gather>,
}

impl Builder<'_> {
    /// Reads something once for each combination of the axes that `values` refer to.
    fn each_case<'v, T: Send>(
        &self,
        values: impl Iterator<Item = &'v Value>,
        read: impl Fn(&[usize]) -> Result<T, Faults> + Sync,
    ) -> Result<Family<T>, Faults> {
        let mut axes = BTreeSet::new();
        for value in values {
            self.sweep.collect_axes(value, &mut axes);
        }
        let cases = cases::combinations(self.sweep, axes).map_err(fault)?;
        let blank = || vec![0; self.sweep.axes.len()];
        let read = |case: &mut Vec<usize>, i: usize| {
            cases.fill(i, case);
            read(case)
        };
        let positions = (0..cases.len()).into_par_iter().with_min_len(16);
        let results: Vec<Result<T, Faults>> = positions.map_init(blank, read).collect();
        if results.iter().any(Result::is_err) {
            return Err(self.distinct_faults(&cases, &results));
        }
        let members = results.into_iter().collect::<Result<_, _>>()?;
        Ok(Family { cases, members })
    }

    /// One fault for each place is enough. It names its case, unless every case has it.
    fn distinct_faults<T>(&self, cases: &Cases, results: &[Result<T, Faults>]) -> Faults {
        let first = results[0].as_ref().err();
        let is_uniform = results.iter().all(|result| result.as_ref().err() == first);
        let mut faults = Vec::new();
        let mut places = HashSet::new();
        for (i, result) in results.iter().enumerate() {
            let Err(found) = result else { continue };
            for fault in found.iter().filter(|fault| places.insert(&fault.path)) {
                let mut fault = fault.clone();
                if !is_uniform {
                    fault.message += &format!(" (where {})", cases.describe(i, &self.sweep.axes));
                }
                faults.push(fault);
            }
        }
        faults
    }

    fn next_node(&self) -> usize {
        self.stages.last().map_or(0, |last| last.nodes().end)
    }

    /// The stage's surroundings, unless a parent gives what its port does not take.
    fn scope(&self, declared: &Declared, parents: &[usize]) -> Result<Scope<'_>, Faults> {
        let mut inputs = Vec::new();
        let mut faults = Vec::new();
        for (&(port, _), &parent) in declared.inputs.iter().zip(parents) {
            let parent = &self.stages[parent];
            if !port.takes.is_empty() && port.takes != parent.gives {
                let message = format!(
                    "expected a stage that gives {}, but `{}` gives {}",
                    port.takes, parent.name, parent.gives
                );
                faults.push(Fault::new(&[port.name], message));
            }
            inputs.push((port.name, parent));
        }
        if !faults.is_empty() {
            return Err(faults);
        }
        Ok(Scope {
            axes: &self.sweep.axes,
            stages: &self.stages,
            inputs,
        })
    }

    fn parameters(
        &self,
        written: &Value,
        kind: &Kind,
        scope: Option<&Scope>,
    ) -> Result<Family<Parsed>, Faults> {
        let mut others: Vec<&str> = kind.ports.iter().map(|port| port.name).collect();
        others.push("kind");
        others.extend(kind.traits.seeded.then_some("seed"));
        let entries = written.as_object().into_iter().flatten();
        let own = entries.filter(|(key, _)| !others.contains(&key.as_str()));
        self.each_case(own.map(|(_, value)| value), |case| {
            let bindings = Bindings::new(self.sweep, case, &others);
            let prepared = (kind.prepare)(&bindings, written, scope)?;
            Ok(Parsed {
                prepared,
                patterns: bindings.files.take(),
            })
        })
    }

    fn seeds(&self, written: Option<&Value>) -> Result<Family<Seed>, Faults> {
        let seeds = self.each_case(written.into_iter(), |case| match written {
            Some(seed) => Bindings::new(self.sweep, case, &[]).read(seed),
            None => Ok(Seed::default()),
        });
        seeds.map_err(|faults| {
            faults
                .into_iter()
                .map(|fault| fault.under("seed"))
                .collect()
        })
    }

    /// With no `parents`, as when one is at fault, it only looks for the stage's own faults.
    fn stage(
        &mut self,
        declared: &Declared,
        kind: &'static Kind,
        parents: Option<Vec<usize>>,
    ) -> Result<engine::Stage, Faults> {
        let traits = &kind.traits;
        let scope = match &parents {
            Some(parents) => self.scope(declared, parents),
            None => Err(Vec::new()),
        };
        let parsed = self.parameters(declared.written, kind, scope.as_ref().ok());
        let seeds = self.seeds(declared.written.get("seed").filter(|_| traits.seeded));
        let (parsed, seeds) = match (scope, parsed, seeds) {
            (Ok(_), Ok(parsed), Ok(seeds)) => (parsed, seeds),
            (scope, parsed, seeds) => {
                let faults = [scope.err(), parsed.err(), seeds.err()];
                return Err(faults.into_iter().flatten().flatten().collect());
            }
        };
        let shape = common_shape(&parsed)?;
        let own_axes = parsed
            .cases
            .axes
            .iter()
            .chain(&seeds.cases.axes)
            .copied()
            .collect();
        let wanted = wanted_edges(declared, &parents.unwrap_or_default(), &shape.gathers);
        let (cases, edges) = self.connect(&wanted, own_axes).map_err(fault)?;
        let columns = [shape.leading_columns.clone(), (kind.columns)()].concat();
        let variants = Family {
            members: self.variants(parsed.members, traits.name)?,
            cases: parsed.cases,
        };
        let gives = match edges.first() {
            Some(first) if traits.gives.is_empty() => self.stages[first.stage].gives,
            _ => traits.gives,
        };
        let levels = edges.iter().map(|edge| self.stages[edge.stage].level + 1);
        Ok(engine::Stage {
            name: declared.name.to_owned(),
            first: self.next_node(),
            level: levels.max().unwrap_or(0),
            traits,
            gives,
            cases,
            edges,
            variants,
            seeds,
            columns,
        })
    }

    /// The stage's cases and edges, given the `axes` that its own keys use.
    fn connect(&self, wanted: &[Wanted], mut axes: BTreeSet<usize>) -> Result<(Cases, Vec<Edge>)> {
        let gathers = wanted.iter().filter_map(|edge| edge.gather);
        if let Some(&axis) = gathers
            .flat_map(|gather| &gather.over)
            .find(|axis| axes.contains(axis))
        {
            bail!(
                "its parameters use the axis `{}`, which it reduces",
                self.sweep.axes[axis].name
            );
        }
        for edge in wanted {
            let reduced = edge.gather.map_or(&[][..], |gather| &gather.over);
            let inherited = self.stages[edge.parent].cases.axes.iter();
            axes.extend(inherited.filter(|axis| !reduced.contains(axis)));
        }
        let mut cases = cases::combinations(self.sweep, axes)?;
        let total = self.next_node() + cases.len();
        ensure!(
            total <= MAX_NODES,
            "the manifest has {total} nodes up to here, over the limit of {MAX_NODES}"
        );
        let sources: Vec<_> = wanted
            .iter()
            .map(|edge| (&self.stages[edge.parent], edge.gather))
            .collect();
        let links = cases::link(self.sweep, &mut cases, &sources)?;
        let edges = wanted.iter().zip(links).map(|(edge, links)| Edge {
            name: edge.gather.map_or(edge.port.name, |gather| gather.name),
            stage: edge.parent,
            reads: edge.port.reads,
            gathered: edge.gather.map(|gather| gather.over.clone()),
            starts: links.starts,
            parents: links.parents,
        });
        Ok((cases, edges.collect()))
    }

    /// Finds and hashes each variant's files, and checks their headers.
    fn variants(&mut self, parsed: Vec<Parsed>, kind: &str) -> Result<Vec<Variant>, Faults> {
        let patterns = parsed.iter().flat_map(|parsed| &parsed.patterns);
        let unseen: HashSet<&Files> = patterns
            .filter(|pattern| !self.files.contains_key(pattern))
            .collect();
        let resolve = self.options.resolve;
        let resolved = unseen
            .into_par_iter()
            .map(|pattern| (pattern.clone(), resolve(pattern)));
        self.files.par_extend(resolved);

        let variant = |Parsed { prepared, patterns }| {
            let mut files = InputFiles::default();
            for pattern in patterns {
                let found = self.files[&pattern].clone()?;
                files.0.push((pattern, found));
            }
            if let Some(thorough) = self.options.inspect {
                guarded(|| prepared.task.inspect(&files, thorough))?;
            }
            Ok(Variant::new(kind, prepared.task, prepared.canonical, files))
        };
        let variants: Vec<Result<Variant>> = parsed.into_par_iter().map(variant).collect();
        let errors = variants.iter().filter_map(|variant| variant.as_ref().err());
        let causes = errors.flat_map(|error| error.message().lines());
        let mut seen = HashSet::new();
        let faults: Faults = causes
            .filter(|cause| seen.insert(*cause))
            .flat_map(fault)
            .collect();
        if !faults.is_empty() {
            return Err(faults);
        }
        Ok(variants.into_iter().filter_map(Result::ok).collect())
    }
}

/// The first variant, whose edges and columns all the others must share.
fn common_shape(parsed: &Family<Parsed>) -> Result<&Prepared, Faults> {
    let mut all = parsed.members.iter().map(|parsed| &parsed.prepared);
    let Some(first) = all.next() else {
        // An axis with no values has been reported where it stands.
        let is_reported = parsed.cases.sizes.contains(&0);
        return Err(if is_reported {
            Vec::new()
        } else {
            fault("every case is excluded")
        });
    };
    if all.any(|other| {
        other.gathers != first.gathers || other.leading_columns != first.leading_columns
    }) {
        return Err(fault("the axes that it reduces may not be swept"));
    }
    Ok(first)
}

/// An edge for each parent, or one for each way in which it is gathered.
fn wanted_edges<'a>(
    declared: &Declared,
    parents: &[usize],
    gathers: &'a [Gather],
) -> Vec<Wanted<'a>> {
    let mut wanted = Vec::new();
    for (&(port, _), &parent) in declared.inputs.iter().zip(parents) {
        let own = gathers.iter().filter(|gather| gather.port == port.name);
        let mut own: Vec<Option<&Gather>> = own.map(Some).collect();
        if own.is_empty() {
            own.push(None);
        }
        wanted.extend(own.into_iter().map(|gather| Wanted {
            port,
            parent,
            gather,
        }));
    }
    wanted
}
