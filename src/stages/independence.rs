//! Decides from a node's ancestry whether its evaluation data is independent of what it certifies.

use std::collections::HashSet;

use blake3::Hash;

use super::DATA;

use super::simulate::Simulate;
use crate::engine::{Derivation, Node, Source};
use crate::error::{Result, bail, ensure};
use crate::numerics::Data;
use crate::numerics::risk::copies::{Fingerprints, are_chained};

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

/// The first episode of `a` that is, or may be, also one of `b`.
fn shared_episode((a, of_a): (&Data, &[Source]), (b, of_b): (&Data, &[Source])) -> Option<u64> {
    let episodes: HashSet<(Hash, u64)> = b
        .pieces()
        .iter()
        .map(|piece| (of_b[piece.origin.source as usize].id, piece.origin.episode))
        .collect();
    let used: HashSet<u32> = b.pieces().iter().map(|piece| piece.origin.source).collect();
    let differs = |own: &Source, other: &Source| {
        own.id == other.id && (own.division.is_none() || own.division != other.division)
    };
    let entangled: Vec<bool> = of_a
        .iter()
        .map(|own| used.iter().any(|&i| differs(own, &of_b[i as usize])))
        .collect();
    let mut origins = a
        .pieces()
        .iter()
        .map(|piece| (piece.origin.source as usize, piece.origin.episode));
    origins
        .find(|&(source, episode)| {
            entangled[source] || episodes.contains(&(of_a[source].id, episode))
        })
        .map(|(_, episode)| episode + 1)
}

/// Fails, naming the cause, unless the episodes of `data`, which `node` reads, are separate units that played no part in its subject.
pub(crate) fn check(node: Node, data: &Data) -> Result<()> {
    let advice = "if they are independent draws from one law, load them with `independent: true`";
    ensure!(
        data.independent,
        "the episodes of the evaluation data are not known to be independent; {advice}"
    );
    let mut earlier = Vec::new();
    let subjects = node.parents().filter(|(edge, _)| edge.name != "data");
    subjects.for_each(|(_, subject)| upstream(subject, true, &mut HashSet::new(), &mut earlier));
    let is_one_draw = node.inputs("data").count() == 1
        && node
            .input("data")
            .is_some_and(|data| data.task::<Simulate>().is_some());
    if is_one_draw && earlier.is_empty() {
        return Ok(());
    }
    let own: Vec<Source> = node.inputs("data").flat_map(Node::sources).collect();
    let prints = Fingerprints::of(data);
    if !is_one_draw {
        let pieces = "pieces or copies of one trajectory are not independent units";
        let (mut seen, mut first_use) = (HashSet::new(), std::collections::HashMap::new());
        for origin in data.episodes().map(|episode| episode[0].origin) {
            let source = &own[origin.source as usize];
            let first = *first_use.entry(source.id).or_insert(origin.source);
            let recut = first != origin.source
                && (source.division.is_none() || source.division != own[first as usize].division);
            ensure!(
                !recut && seen.insert((source.id, origin.episode)),
                "episode {} stands twice in the evaluation data: {pieces}",
                origin.episode + 1
            );
        }
        if let Some([a, b]) = prints.repeated {
            bail!(
                "evaluation episodes {} and {} share a run of 32 transitions: {pieces}",
                a.episode + 1,
                b.episode + 1
            );
        }
        ensure!(
            !are_chained(data),
            "most evaluation episodes start where another ends: {pieces}"
        );
    }
    for used in earlier {
        let (name, other) = (&used.stage.name, used.get::<Data>()?);
        let leak = "which built, selected or fitted what is certified";
        if let Some(episode) = shared_episode((data, &own), (&other, &used.sources())) {
            bail!(
                "evaluation episode {episode} is also in `{name}`, {leak}; use another seed, or split by episode"
            );
        }
        if let Some(origin) = (!prints.is_empty())
            .then(|| prints.shared_with(&other))
            .flatten()
        {
            bail!(
                "evaluation episode {} is a copy of data in `{name}`, {leak}",
                origin.episode + 1
            );
        }
    }
    Ok(())
}
