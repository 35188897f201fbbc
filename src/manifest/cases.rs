//! Expands a stage into its cases, and links each to its parents.

use super::Gather;
use super::sweep::{MAX_NODES, Sweep};
use crate::engine::{Cases, Stage};
use crate::error::{Result, ensure};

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
        let is_kept = |&i: &u32| {
            cases.fill(i as usize, &mut case);
            !sweep.excludes(&cases.axes, &case)
        };
        cases.codes = (0..total as u32).filter(is_kept).collect();
    }
    Ok(cases)
}

/// The parents on one edge, of all cases.
#[derive(Clone)]
pub(super) struct Links {
    /// Where each case's parents start, and where the last one's end.
    pub starts: Vec<u32>,
    pub parents: Vec<u32>,
}

/// Finds the parents of each case, and drops the cases whose parents are all excluded.
pub(super) fn link(
    sweep: &Sweep,
    cases: &mut Cases,
    edges: &[(&Stage, Option<&Gather>)],
) -> Result<Vec<Links>> {
    // The cases that an edge reads along the axes that it gathers; one, if it gathers none.
    let mut groups = Vec::new();
    for (_, gather) in edges {
        let over = gather.map_or(Vec::new(), |gather| gather.over.clone());
        groups.push(combinations(sweep, over)?);
    }
    let per_case: usize = groups.iter().map(Cases::len).sum();
    let count = per_case.saturating_mul(cases.len());
    ensure!(
        count <= MAX_LINKS,
        "its cases would read {count} others in all, over the limit of {MAX_LINKS}"
    );

    let mut all_links = vec![
        Links {
            starts: vec![0],
            parents: Vec::new()
        };
        edges.len()
    ];
    let mut case = vec![0; sweep.axes.len()];
    let mut kept = Vec::new();
    for i in 0..cases.len() {
        let mut is_complete = true;
        for (((parent, gather), group), links) in edges.iter().zip(&groups).zip(&mut all_links) {
            cases.fill(i, &mut case);
            let pinned = gather.map_or(&[][..], |gather| &gather.pinned);
            for &(axis, value) in pinned {
                case[axis] = value;
            }
            let before = links.parents.len();
            for member in 0..group.len() {
                group.fill(member, &mut case);
                if let Some(position) = parent.cases.find(&case) {
                    links.parents.push((parent.first + position) as u32);
                }
            }
            // A case can do without its baseline.
            is_complete &= !pinned.is_empty() || links.parents.len() > before;
        }
        for links in &mut all_links {
            if is_complete {
                links.starts.push(links.parents.len() as u32);
            } else {
                links.parents.truncate(links.starts[kept.len()] as usize);
            }
        }
        if is_complete {
            kept.push(cases.codes[i]);
        }
    }
    cases.codes = kept;
    Ok(all_links)
}
