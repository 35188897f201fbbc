//! Decides from a node's ancestry whether its evaluation data is independent of what it certifies.

use std::collections::{HashMap, HashSet};

use blake3::Hash;

use super::DATA;

use super::simulate::Simulate;
use crate::engine::{Derivation, Node, Source};
use crate::error::{Result, bail, ensure};
use crate::numerics::risk::copies::{Fingerprints, are_chained};
use crate::numerics::{Data, Origin};

/// The data nodes that had a part in `node`. What a split left out had none.
fn upstream<'a>(
    node: Node<'a>,
    counts: bool,
    seen: &mut HashSet<(usize, bool)>,
    found: &mut Vec<Node<'a>>,
) {
    if seen.insert((node.id(), counts)) {
        let is_data = node.stage.gives == DATA;
        if counts && is_data && node.is_done() {
            found.push(node);
        }
        let is_part = is_data && matches!(node.derivation(), Derivation::Part { .. });
        for (_, parent) in node.parents() {
            upstream(parent, !is_part, seen, found);
        }
    }
}

/// A data set, with the sources that its episodes' origins count.
struct Sourced<'a> {
    data: &'a Data,
    sources: Vec<Source>,
}

impl Sourced<'_> {
    fn origins(&self) -> impl Iterator<Item = Origin> {
        self.data.pieces().iter().map(|piece| piece.origin)
    }

    fn source(&self, origin: Origin) -> &Source {
        &self.sources[origin.source as usize]
    }

    /// Its first episode that is, or may be, also one of `other`.
    fn shared_episode(&self, other: &Sourced) -> Option<Origin> {
        let identity = |of: &Sourced, origin: Origin| (of.source(origin).id, origin.episode);
        let theirs: HashSet<(Hash, u64)> = other
            .origins()
            .map(|origin| identity(other, origin))
            .collect();
        let used: HashSet<usize> = other
            .origins()
            .map(|origin| origin.source as usize)
            .collect();
        let is_entangled = |own| used.iter().any(|&i| is_recut(own, &other.sources[i]));
        let entangled: Vec<bool> = self.sources.iter().map(is_entangled).collect();
        self.origins().find(|&origin| {
            entangled[origin.source as usize] || theirs.contains(&identity(self, origin))
        })
    }

    /// Fails if its episodes are not separate units.
    fn ensure_separate(&self, prints: &Fingerprints) -> Result<()> {
        let pieces = "pieces or copies of one trajectory are not independent units";
        let mut seen = HashSet::new();
        let mut first_uses = HashMap::new();
        for origin in self.data.episodes().map(|episode| episode[0].origin) {
            let source = self.source(origin);
            let first = *first_uses.entry(source.id).or_insert(origin);
            let may_overlap = first.source != origin.source && is_recut(source, self.source(first));
            let is_new = seen.insert((source.id, origin.episode));
            ensure!(is_new && !may_overlap, Data: "episode {} stands twice in the evaluation data: {pieces}", origin.episode + 1);
        }
        if let Some([a, b]) = prints.repeated {
            bail!(Data: "evaluation episodes {} and {} share a run of 32 transitions: {pieces}", a.episode + 1, b.episode + 1);
        }
        ensure!(!are_chained(self.data), Data: "most evaluation episodes start where another ends: {pieces}");
        Ok(())
    }
}

/// Whether they are one source, cut so that episodes' numbers do not tell whether they overlap.
fn is_recut(a: &Source, b: &Source) -> bool {
    a.id == b.id && (a.division.is_none() || a.division != b.division)
}

/// Fails, naming the cause, unless the episodes of `data`, which `node` reads, are separate units that played no part in its subject.
pub(crate) fn check(node: Node, data: &Data) -> Result<()> {
    let advice = "if they are independent draws from one law, load them with `independent: true`";
    ensure!(
        data.independent,
        "the episodes of the evaluation data are not known to be independent; {advice}"
    );
    let mut earlier = Vec::new();
    let mut seen = HashSet::new();
    for (_, subject) in node.parents().filter(|(edge, _)| edge.name != "data") {
        upstream(subject, true, &mut seen, &mut earlier);
    }
    let is_one_draw = node.inputs("data").count() == 1
        && node
            .input("data")
            .is_some_and(|data| data.task::<Simulate>().is_some());
    if is_one_draw && earlier.is_empty() {
        return Ok(());
    }
    let own = Sourced {
        data,
        sources: node.inputs("data").flat_map(Node::sources).collect(),
    };
    let prints = Fingerprints::of(data);
    if !is_one_draw {
        own.ensure_separate(&prints)?;
    }
    for used in earlier {
        let other = Sourced {
            data: &*used.get::<Data>()?,
            sources: used.sources(),
        };
        let leak = format!(
            "`{}`, which built, selected or fitted what is certified",
            used.stage.name
        );
        if let Some(origin) = own.shared_episode(&other) {
            bail!(Data: "evaluation episode {} is also in {leak}; use another seed, or split by episode", origin.episode + 1);
        }
        if !prints.is_empty()
            && let Some(origin) = prints.shared_with(other.data)
        {
            bail!(Data: "evaluation episode {} is a copy of data in {leak}", origin.episode + 1);
        }
    }
    Ok(())
}
