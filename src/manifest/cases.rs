//! Expands a stage into its cases, and links each to its parents.

use super::Gather;
use super::sweep::Sweep;
use crate::engine::{Cases, Stage};
use crate::error::{Result, ensure};

pub(super) const MAX_NODES: usize = 10_000_000;
const MAX_LINKS: usize = 200_000_000;

/// Every combination of `axes` that is not excluded.
pub(super) fn combinations(sweep: &Sweep, axes: impl IntoIterator<Item = usize>) -> Result<Cases> {
    let axes: Vec<usize> = axes.into_iter().collect();
    let sizes: Vec<usize> = axes
        .iter()
        .map(|&axis| sweep.axes[axis].labels.len())
        .collect();
    let total: f64 = sizes.iter().map(|&size| size as f64).product();
    let names = axes
        .iter()
        .map(|&axis| sweep.axes[axis].name.as_str())
        .collect::<Vec<_>>()
        .join(" x ");
    ensure!(
        total <= MAX_NODES as f64,
        "the sweep over {names} has {total} cases, over the limit of {MAX_NODES}"
    );
    let mut cases = Cases {
        axes,
        sizes,
        codes: (0..total as u32).collect(),
    };
    if sweep.has_exclusions() {
        let mut case = vec![0; sweep.axes.len()];
        let mut kept = |&i: &usize| {
            cases.fill(i, &mut case);
            !sweep.excludes(&cases.axes, &case)
        };
        cases.codes = (0..cases.len())
            .filter(&mut kept)
            .map(|i| i as u32)
            .collect();
    }
    Ok(cases)
}

/// For each edge: where each node's parents start, and all of them.
pub(super) type Links = Vec<(Vec<u32>, Vec<u32>)>;

/// Finds the parents of each case, and drops the cases whose parents are all excluded.
pub(super) fn link(
    sweep: &Sweep,
    cases: &mut Cases,
    edges: &[(&Stage, Option<&Gather>)],
) -> Result<Links> {
    let group = |gather: Option<&Gather>| {
        combinations(
            sweep,
            gather.map_or(Vec::new(), |gather| gather.over.clone()),
        )
    };
    let groups = edges
        .iter()
        .map(|(_, gather)| group(*gather))
        .collect::<Result<Vec<_>>>()?;
    let links = groups
        .iter()
        .map(Cases::len)
        .sum::<usize>()
        .saturating_mul(cases.len());
    ensure!(
        links <= MAX_LINKS,
        "its cases would read {links} others in all, over the limit of {MAX_LINKS}"
    );
    let mut links: Links = vec![(vec![0], Vec::new()); edges.len()];
    let (mut case, mut kept) = (vec![0; sweep.axes.len()], Vec::new());
    for i in 0..cases.len() {
        let mut complete = true;
        for (((parent, gather), group), (starts, parents)) in
            edges.iter().zip(&groups).zip(&mut links)
        {
            cases.fill(i, &mut case);
            let pinned = gather.map_or(&[][..], |gather| &gather.pinned);
            pinned.iter().for_each(|&(axis, value)| case[axis] = value);
            for member in 0..group.len() {
                group.fill(member, &mut case);
                parents.extend(
                    parent
                        .cases
                        .find(&case)
                        .map(|position| (parent.first + position) as u32),
                );
            }
            complete &= !pinned.is_empty() || parents.len() as u32 > starts[kept.len()];
        }
        for (starts, parents) in &mut links {
            if complete {
                starts.push(parents.len() as u32)
            } else {
                parents.truncate(starts[kept.len()] as usize)
            }
        }
        kept.extend(complete.then_some(cases.codes[i]));
    }
    cases.codes = kept;
    Ok(links)
}
