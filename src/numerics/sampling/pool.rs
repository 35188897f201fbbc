//! Picks segments from data already recorded.

use rayon::prelude::*;

use super::moments::Moments;
use super::terms::{self, Collected, paths_of};
use super::{LANES, Lanes, Sampler, Selection};
use crate::error::{Result, bail, ensure, error};
use crate::numerics::lift::embedding::Stretch;
use crate::numerics::{Data, Lift, Limits, Piece, Streams, random};
use crate::param::Seed;

pub(super) fn select(
    options: &Selection,
    pool: &Data,
    lift: &Lift,
    given: Option<&Data>,
    seed: &Seed,
) -> Result<Data> {
    ensure!(
        options.start.is_none()
            && options.rest_inputs.is_none()
            && options.limits == Limits::default(),
        "a pool takes no `start`, `rest_inputs` or `limits`"
    );
    let length = options.segment;
    let history = lift.embedding.warmup();
    let budget = options.budget;
    let cut = |run: Stretch| {
        (0..run.transitions / length).map(move |i| Stretch {
            start: run.start + i * length,
            transitions: length,
            ..run
        })
    };
    let mut left: Vec<Stretch> = lift.runs(pool)?.into_iter().flat_map(cut).collect();
    ensure!(
        budget <= left.len(),
        "the budget of {budget} is larger than the pool, which holds {} segments of {length} steps",
        left.len()
    );
    let stream = &mut Streams::new(seed, "inputs").stream(0);
    let mut chosen: Vec<Stretch> = match (options.method, terms::defaults(options.method)) {
        (Sampler::Random, _) => random::shuffled(stream, left.len())[..budget]
            .iter()
            .map(|&i| left[i])
            .collect(),
        (Sampler::Sobol, _) => {
            let shift = random::uniform(stream, 0.0, 1.0);
            let take = |point: Vec<f64>| {
                left.remove(((point[0] + shift).fract() * left.len() as f64) as usize)
            };
            random::sobol(1, budget)?.into_iter().map(take).collect()
        }
        (_, Some(defaults)) => greedy(
            options,
            &options.weights.over(defaults),
            pool,
            lift,
            given,
            left,
        )?,
        _ => {
            bail!("this method designs inputs, so it needs a `system` or a `model` and not a pool")
        }
    };
    chosen.sort_unstable_by_key(|run| (run.piece, run.start));
    let piece = |run: &Stretch| Piece {
        start: run.start - history,
        rows: history + length + 1,
        ..pool.pieces[run.piece]
    };
    // Picking by the data's own values makes the episodes dependent.
    Ok(Data {
        independent: false,
        ..pool
            .with_pieces(chosen.iter().map(piece).collect())
            .compacted()
    })
}

fn greedy(
    options: &Selection,
    weights: &[(terms::Term, f64)],
    pool: &Data,
    lift: &Lift,
    given: Option<&Data>,
    mut left: Vec<Stretch>,
) -> Result<Vec<Stretch>> {
    let history = lift.embedding.warmup();
    let mut whole = Moments::new(lift);
    terms::add_data(&mut whole, lift, pool)?;
    ensure!(
        whole.is_finite(0),
        "the dictionary overflows or is undefined on the pool"
    );
    let units: Vec<Lanes> = (0..lift.regressors()).map(|i| whole.units(i)).collect();
    let fixed = (options.method == Sampler::RegDopt).then_some(&units[..]);
    let mut collected = Collected::new(lift, whole.about_mean(), given)?;
    let mut chosen = Vec::new();
    collected.weigh_inputs(&pool.ranges()[pool.layout.states.len()..]);
    while chosen.len() < options.budget {
        let score = |runs: &[Stretch]| {
            let paths = paths_of(pool, runs, history);
            let mut moments = collected.moments.clone();
            moments.add(&paths, history..history + options.segment);
            collected.terms(weights, &moments, &paths, history, fixed)
        };
        let batches: Vec<_> = left.par_chunks(LANES).map(score).collect();
        let candidates: Vec<_> = (0..left.len())
            .map(|i| (i, batches[i / LANES].row(i % LANES)))
            .collect();
        let best = terms::best(weights, &candidates).ok_or_else(|| error!("the pool is empty"))?;
        let winner = left.remove(best);
        let paths = paths_of(pool, &[winner], history);
        collected
            .moments
            .add(&paths, history..history + options.segment);
        collected.visit(&paths, history, 0);
        chosen.push(winner);
    }
    Ok(chosen)
}
