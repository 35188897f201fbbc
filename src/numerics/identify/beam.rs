//! The search among nonlinear models of one fold: many short tries, then more work on the best.

use rayon::prelude::*;

use super::candidate::{Candidate, Objective};
use super::descent::{Stop, descend};
use super::fold::Fold;
use super::judge::Judged;
use super::observables::widened;
use super::tune;
use crate::numerics::Streams;
use crate::numerics::model::Profile::{self, Cube, Ramp, Sigmoid, Square};
use crate::numerics::random::{self, Stream};

const FAMILIES: [&[Profile]; 3] = [&[Sigmoid], &[Ramp], &[Square, Cube, Cube]];
const MIXED: &[Profile] = &[Sigmoid, Ramp, Sigmoid, Ramp, Square, Cube];

/// A way to make a new candidate from a known one.
#[derive(Clone, Copy, Debug)]
enum Move {
    /// More steps of the same fit.
    Continue,
    /// More observables, of these profiles.
    Widen(&'static [Profile]),
    /// More observables, of the profiles that it has.
    WidenAlike,
    /// One more state.
    Deepen,
    /// Lets the inputs act on the outputs at once.
    Feedthrough,
    /// Fits the free run of a model that was fitted one step ahead.
    Release,
}

/// What a search may try, and how much work it may do.
pub(super) struct Beam<'a> {
    pub fold: &'a Fold<'a>,
    pub streams: Streams,
    pub order_is_fixed: bool,
    pub observables: Option<usize>,
    pub most_coefficients: usize,
    /// It starts no round once the fold has had this much work.
    pub budget: f64,

}

impl Beam<'_> {
    /// All candidates tried, from these linear ones.
    pub fn search(&self, seeds: &[&Judged]) -> Vec<Judged> {
        let tries = seeds
            .iter()
            .flat_map(|&seed| FAMILIES.map(|family| (seed, Move::Widen(family))));
        let mut found = self.round(0, tries.collect(), tune("S0", 10.0) as usize);
        found.sort_by(|a, b| a.rank().total_cmp(&b.rank()));
        let linear = seeds.iter().map(|seed| seed.score.log_error()).fold(f64::INFINITY, f64::min);
let is_promising = found.iter().any(|judged| judged.score.log_error() < linear - tune("PROMISE", 0.02));
if !is_promising && self.observables.is_none() { return found; }
let second = found.iter()
            .take(tune("K1", 5.0) as usize)
            .map(|parent| (parent, Move::WidenAlike));
        let second = self.round(1, second.collect(), tune("S1", 20.0) as usize);
        found.extend(second);
        self.refine(found, tune("K2", 2.0) as usize)
    }

    /// Rounds of moves on the `width` best, until they stop helping.
    pub fn refine(&self, mut found: Vec<Judged>, width: usize) -> Vec<Judged> {
        let mut idle = 0;
        for round in 2.. {
            found.sort_by(|a, b| a.rank().total_cmp(&b.rank()));
            let Some(best) = found.first().map(Judged::rank) else {
                break;
            };
            if self.fold.work() > self.budget
                || idle == tune("BIDLE", 2.0) as usize
                || self.fold.monitor.is_stopped()
            {
                break;
            }
            let mut tries = Vec::new();
            for (place, parent) in found.iter().take(width).enumerate() {
                let candidate = &parent.candidate;
                tries.push((
                    parent,
                    if (round + place) % 2 == 0 {
                        Move::Widen(MIXED)
                    } else {
                        Move::WidenAlike
                    },
                ));
                if candidate.objective == Objective::OneStep && self.fold.horizon.is_none() {
                    tries.push((parent, Move::Release));
                } else if place == 0 {
                    let may_feed =
                        !candidate.feedthrough && self.fold.horizon.is_none() && round % 3 == 2;
                    tries.push((
                        parent,
                        if may_feed {
                            Move::Feedthrough
                        } else {
                            Move::Continue
                        },
                    ));
                }
                if place == 0 && !self.order_is_fixed {
                    tries.push((parent, Move::Deepen));
                }
            }
            let children = self.round(round, tries, tune("S2", 30.0) as usize);
            let gains = children
                .iter()
                .any(|child| child.rank() < best - tune("BGAIN", 0.04));
            idle = if gains { 0 } else { idle + 1 };
            found.extend(children);
        }
        found
    }

    fn round(&self, round: usize, tries: Vec<(&Judged, Move)>, steps: usize) -> Vec<Judged> {
        let attempt = |(i, (parent, change)): (usize, (&Judged, Move))| {
            let stream = &mut self.streams.stream(1000 * round + i);
            let start = self.changed(&parent.candidate, change, stream)?;
            let is_allowed = start.size() <= self.most_coefficients.max(parent.candidate.size())
                || self.observables.is_some();
            let judged = is_allowed.then(|| self.fitted(start, steps))??;
            judged.log(&format!("{round} {:.6}", format!("{change:?}")));
            Some(judged)
        };
        tries
            .into_par_iter()
            .with_max_len(1)
            .enumerate()
            .filter_map(attempt)
            .collect()
    }

    pub fn fitted(&self, start: Candidate, steps: usize) -> Option<Judged> {
Some(Judged::of(descend(start, self.fold, Stop::early(steps))?, self.fold))
}

fn changed(&self, parent: &Candidate, change: Move, stream: &mut Stream) -> Option<Candidate> {
        let fold = self.fold;
        let known = parent.member.observables();
        let added = match self.observables {
            Some(wanted) => wanted - known,
            None => (tune("ADD", 4.0) as usize).max(known / 3),
        };
        match change {
            Move::Widen(profiles) if added > 0 => {
                widened(&parent.whitened(fold)?, profiles, added, fold, stream)
            }
            Move::WidenAlike if added > 0 => widened(
                &parent.whitened(fold)?,
                &parent.member.profiles,
                added,
                fold,
                stream,
            ),
            Move::Continue | Move::Widen(_) | Move::WidenAlike => Some(parent.clone()),
            Move::Feedthrough => Some(Candidate {
                feedthrough: true,
                damping: None,
                ..parent.clone()
            }),
            Move::Release => Some(parent.without_observer()),
            Move::Deepen if parent.is_modal => None,
            Move::Deepen => deepened(parent, fold, stream),
        }
    }
}

/// The candidate with a new state, which lags a random mix of its features about as the others move.
pub(super) fn deepened(parent: &Candidate, fold: &Fold, stream: &mut Stream) -> Option<Candidate> {
    let parent = parent.whitened(fold)?;
    let member = &parent.member;
    let plant = parent.plant_order();
    let is_drift = |j: usize| (plant..member.order()).contains(&j);
    let drive: Vec<f64> = (0..member.coefficients.cols())
        .map(|j| {
            if is_drift(j) {
                0.0
            } else {
                random::normal(stream)
            }
        })
        .collect();
    let pole = random::uniform(stream, 0.0, 1.0) * parent.radius().min(0.999);
    let pole = pole.powf(random::uniform(stream, 0.05, 1.0));
    parent.with_lag(pole, &drive).whitened(fold)
}
