//! The search among nonlinear models of one fold: many short tries, then more work on the best.

use rayon::prelude::*;

use super::candidate::{Candidate, Objective};
use super::descent::{Stop, descend};
use super::fold::Fold;
use super::judge::Judged;
use super::observables::widened;
use super::search::Search;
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

/// Steps of a fit in the first round, in the second, and in later ones.
const STEPS: [usize; 3] = [10, 20, 30];
/// The candidates that go on to the second round, and to later ones.
const WIDTHS: [usize; 2] = [5, 2];
/// The search ends after this many rounds in which no rank falls by `GAIN`.
const IDLE_ROUNDS: usize = 2;
const GAIN: f64 = 0.04;
/// It ends at once if the first observables do not lower the log of the error by this much.
const PROMISE: f64 = 0.02;
/// The fewest observables added at once.
const ADDED: usize = 4;
/// A nonlinear candidate has at most this many coefficients, and this many readings for each.
const MOST_COEFFICIENTS: usize = 700;
const READINGS_EACH: usize = 4;
/// An integrator leaves few independent errors, so such a candidate has this many for each output.
const INTEGRATED_COEFFICIENTS: usize = 100;

/// What a search may try, and how much work it may do.
pub(super) struct Beam<'a> {
    fold: &'a Fold<'a>,
    streams: Streams,
    order_is_fixed: bool,
    observables: Option<usize>,
    /// It starts no round once the fold has had this much work.
    work_limit: f64,
}

impl<'a> Beam<'a> {
    pub fn new(search: &Search, fold: &'a Fold<'a>, purpose: &str, work: f64) -> Self {
        Beam {
            fold,
            streams: Streams::new(search.seed, purpose),
            order_is_fixed: search.options.order.is_some(),
            observables: search.options.observables,
            work_limit: fold.work() + work,
        }
    }

    /// All candidates tried from these linear ones, best first.
    pub fn search(&self, seeds: &[&Judged]) -> Vec<Judged> {
        let widenings = |&seed| FAMILIES.map(|family| (seed, Move::Widen(family)));
        let mut found = self.round(0, seeds.iter().flat_map(widenings).collect());
        sort(&mut found);
        let errors = seeds.iter().map(|seed| seed.score.log_error());
        let needed = errors.fold(f64::INFINITY, f64::min) - PROMISE;
        let is_promising = found.iter().any(|judged| judged.score.log_error() < needed);
        if !is_promising && self.observables.is_none() {
            return found;
        }
        let best = found.iter().take(WIDTHS[0]);
        let children = self.round(1, best.map(|parent| (parent, Move::WidenAlike)).collect());
        found.extend(children);
        self.refine(found, WIDTHS[1])
    }

    /// All candidates tried from the winners of another fold, best first.
    pub fn resume(&self, winners: &[&Judged], count: Option<usize>) -> Vec<Judged> {
        let moved =
            |winner: &&Judged| self.fitted(winner.candidate.clone().moved_to(self.fold), STEPS[2]);
        let starts = winners.par_iter().take(count.unwrap_or(WIDTHS[1]));
        self.refine(starts.filter_map(moved).collect(), 1)
    }

    /// Rounds of moves on the `width` best, until they stop helping.
    fn refine(&self, mut found: Vec<Judged>, width: usize) -> Vec<Judged> {
        let mut idle = 0;
        for round in 2.. {
            sort(&mut found);
            let is_spent = self.fold.work() > self.work_limit || self.fold.monitor.is_stopped();
            if found.is_empty() || is_spent || idle == IDLE_ROUNDS {
                break;
            }
            let mut tries = Vec::new();
            for (place, parent) in found.iter().take(width).enumerate() {
                let moves = self.moves(&parent.candidate, round, place);
                tries.extend(moves.into_iter().map(|change| (parent, change)));
            }
            let children = self.round(round, tries);
            let needed = found[0].rank() - GAIN * self.fold.resolution();
            let gains = children.iter().any(|child| child.rank() < needed);
            idle = if gains { 0 } else { idle + 1 };
            found.extend(children);
        }
        found
    }

    /// What is tried on the candidate at this place in the ranking.
    fn moves(&self, candidate: &Candidate, round: usize, place: usize) -> Vec<Move> {
        let mut moves = match (round + place) % 2 {
            0 => vec![Move::Widen(MIXED)],
            _ => vec![Move::WidenAlike],
        };
        let runs_freely = self.fold.criteria.horizon.is_none();
        if runs_freely && candidate.objective == Objective::OneStep {
            moves.push(Move::Release);
        } else if place == 0 && runs_freely && !candidate.feedthrough && round % 3 == 2 {
            moves.push(Move::Feedthrough);
        } else if place == 0 {
            moves.push(Move::Continue);
        }
        if place == 0 && !self.order_is_fixed {
            moves.push(Move::Deepen);
        }
        moves
    }

    fn round(&self, round: usize, tries: Vec<(&Judged, Move)>) -> Vec<Judged> {
        let attempt = |(i, (parent, change)): (usize, (&Judged, Move))| {
            let stream = &mut self.streams.stream(1000 * round + i);
            let start = self.changed(&parent.candidate, change, stream)?;
            if self.observables.is_none()
                && start.size() > self.most_coefficients(&parent.candidate)
            {
                return None;
            }
            self.fitted(start, STEPS[round.min(2)])
        };
        let tries = tries.into_par_iter().with_max_len(1).enumerate();
        tries.filter_map(attempt).collect()
    }

    fn most_coefficients(&self, parent: &Candidate) -> usize {
        let record = self.fold.record;
        let most = match parent.integrators {
            0 => MOST_COEFFICIENTS,
            _ => MOST_COEFFICIENTS.min(INTEGRATED_COEFFICIENTS * record.outputs),
        };
        most.min(record.readings() / READINGS_EACH)
            .max(parent.size())
    }

    fn fitted(&self, start: Candidate, steps: usize) -> Option<Judged> {
        let mut stop = Stop::early(steps);
        if start.integrators > 0 {
            // Its error on the held rows is mostly one offset, which says little of when to stop.
            stop.patience = None;
        }
        let fitted = descend(start, self.fold, stop)?;
        Some(Judged::of(fitted, self.fold))
    }

    fn changed(&self, parent: &Candidate, change: Move, stream: &mut Stream) -> Option<Candidate> {
        let fold = self.fold;
        let known = parent.member.observables();
        let added = match self.observables {
            Some(wanted) => wanted - known,
            None => ADDED.max(known / 3),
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

fn sort(found: &mut [Judged]) {
    found.sort_by(|a, b| a.rank().total_cmp(&b.rank()));
}

/// The candidate with a new state, which lags a random mix of its features about as the others move.
pub(super) fn deepened(parent: &Candidate, fold: &Fold, stream: &mut Stream) -> Option<Candidate> {
    let parent = parent.whitened(fold)?;
    let member = &parent.member;
    let is_unread = |j: usize| (parent.core_order()..member.order()).contains(&j);
    let drive: Vec<f64> = (0..member.coefficients.cols())
        .map(|j| {
            if is_unread(j) {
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
