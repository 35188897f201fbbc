//! Episodes of a finite chain, drawn and stored as counts.

use rand_distr::{Binomial, Distribution};

use super::episodes::Keep;
use crate::error::{At, Result, ensure};
use crate::numerics::{Data, Layout, Piece, Streams};
use crate::param::Seed;

pub(super) fn validate(next: &[usize], steps: usize) -> Result<()> {
    ensure!(!next.is_empty(), "`next` is empty");
    ensure!(
        next.iter().all(|&state| state < next.len()),
        "`next` may name only states 0 to {}",
        next.len() - 1
    );
    ensure!(
        next.len().saturating_mul(steps) <= 100_000_000,
        Limit: "a chain's states times its steps may be at most 100,000,000"
    );
    Ok(())
}

pub(super) fn simulate(
    next: &[usize],
    steps: usize,
    episodes: usize,
    keep: Keep,
    seed: &Seed,
) -> Result<Data> {
    let path = |start: usize| std::iter::successors(Some(start), |&state| Some(next[state]));
    // The first kept state of each equally likely kind of episode.
    let (firsts, rows): (Vec<usize>, usize) = match keep {
        Keep::All => ((0..next.len()).collect(), steps + 1),
        Keep::OnePair => (
            (0..next.len())
                .flat_map(|start| path(start).take(steps))
                .collect(),
            2,
        ),
    };
    let stream = &mut Streams::new(seed, "starts").stream(0);
    let mut states = Vec::new();
    let mut pieces = Vec::new();
    let mut drawn = 0;
    for (kind, &first) in firsts.iter().enumerate() {
        let share = 1.0 / (firsts.len() - kind) as f64;
        let count = Binomial::new((episodes - drawn) as u64, share)
            .map_err(|cause| cause.to_string())
            .at("drawing starts")?
            .sample(stream);
        if count > 0 {
            pieces.push(Piece {
                count,
                ..Piece::new(states.len(), rows, drawn)
            });
            states.extend(path(first).take(rows).map(|state| state as f64));
            drawn += count as usize;
        }
    }
    Ok(Data {
        independent: true,
        ..Data::new(Layout::numbered(1, 0), vec![states], pieces)
    })
}
