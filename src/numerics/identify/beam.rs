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
#[derive(Clone, Copy, Debug, PartialEq)]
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

/// Steps of a fit in the first three rounds, and in later ones.
const STEPS: [usize; 4] = [10, 10, 20, 30];
/// The best candidates that go on from the first rounds, and from later ones.
const LEADERS: usize = 4;
const WIDTH: usize = 2;

/// Feedthrough must lower a rank by this much.
const FEEDTHROUGH_GAIN: f64 = 0.1;
/// On a long record, this share of the fitted error is a gain even if the held rows do not yet show it.
const FAR_BETTER_FIT: f64 = 0.5;
/// The search ends after this many rounds in which no rank falls by `GAIN`.
const IDLE_ROUNDS: usize = 2;
const GAIN: f64 = 0.04;
/// While each round lowers a rank by this much, it may do this many times the work that it was given.
const STRIDE: f64 = 0.25;
const OVERTIME: f64 = 4.0;
/// It ends at once if the first observables raise every rank by more than their size explains.
const SIZE_ALLOWANCE: f64 = 0.03;
/// The fewest observables added at once.
const ADDED: usize = 4;
/// A nonlinear candidate may have this many coefficients for each output, within these bounds.
const COEFFICIENTS_EACH: usize = 150;
const MOST_COEFFICIENTS: [usize; 2] = [700, 2000];
/// It needs this many readings for each.
const READINGS_EACH: usize = 3;
/// An integrator leaves few independent errors, so such a candidate has this many for each output.
const INTEGRATED_COEFFICIENTS: usize = 100;

/// What a search may try, and how much work it may do.
pub(super) struct Beam<'a> {
    fold: &'a Fold<'a>,
    streams: Streams,
    order_is_fixed: bool,
    observables: Option<usize>,
    /// The fold's work when it began, and how much more it may do.
    work_before: f64,
    allowance: f64,
}

impl<'a> Beam<'a> {
    pub fn new(search: &Search, fold: &'a Fold<'a>, purpose: &str, work: f64) -> Self {
        Beam {
            fold,
            streams: Streams::new(search.seed, purpose),
            order_is_fixed: search.options.order.is_some(),
            observables: search.options.observables,
            work_before: fold.work(),
            allowance: work,
        }
    }

    /// All candidates tried from these linear ones, best first.
    pub fn search(&self, seeds: &[&Judged]) -> Vec<Judged> {
        let widenings = |&seed| FAMILIES.map(|family| (seed, Move::Widen(family)));
        let mut found = self.round(0, seeds.iter().flat_map(widenings).collect());
        if !self.gains(&found, seeds, -SIZE_ALLOWANCE) && self.observables.is_none() {
            sort(&mut found);
            return found;
        }
        found.extend(self.with_feedthrough(&found));
        let tries = leaders(&found)
            .into_iter()
            .map(|parent| (parent, Move::WidenAlike));
        let children = self.round(2, tries.collect());
        found.extend(children);
        self.refine(found, WIDTH)
    }

    /// The leaders with feedthrough, if the best gains by it. A linear model's errors can hide one,
    /// and states would then be spent on imitating it.
    fn with_feedthrough(&self, found: &[Judged]) -> Vec<Judged> {
        let mut leaders = leaders(found);
        leaders.retain(|leader| self.may_feed_through(&leader.candidate));
        let Some((&best, others)) = leaders.split_first() else {
            return Vec::new();
        };
        let pair = self.round(1, vec![(best, Move::Continue), (best, Move::Feedthrough)]);
        match &pair[..] {
            [without, with] if with.rank() < without.rank() - FEEDTHROUGH_GAIN => {
                let tries = others.iter().map(|&other| (other, Move::Feedthrough));
                [self.round(1, tries.collect()), pair].concat()
            }
            _ => pair
                .into_iter()
                .filter(|judged| !judged.candidate.feedthrough)
                .collect(),
        }
    }

    /// One step ahead, feedthrough would learn a controller that has seen the output.
    fn may_feed_through(&self, candidate: &Candidate) -> bool {
        !candidate.feedthrough && candidate.objective == Objective::FreeRun
    }

    /// Whether a child ranks above all earlier candidates by `margin`, or fits far better than they do.
    fn gains(&self, children: &[Judged], earlier: &[&Judged], margin: f64) -> bool {
        let gains = |child: &Judged| {
            let ranks_above = |other: &&Judged| child.rank() < other.rank() - margin;
            let fits_better = |other: &&Judged| {
                other.candidate.objective != child.candidate.objective
                    || child.candidate.noise() < FAR_BETTER_FIT * other.candidate.noise()
            };
            let is_long = self.fold.resolution() < 1.0;
            earlier.iter().all(ranks_above) || is_long && earlier.iter().all(fits_better)
        };
        children.iter().any(gains)
    }

    /// All candidates tried from the winners of another fold, best first.
    pub fn resume(&self, winners: &[&Judged], count: Option<usize>) -> Vec<Judged> {
        let moved =
            |winner: &&Judged| self.fitted(winner.candidate.clone().moved_to(self.fold), STEPS[3]);
        let starts = winners.par_iter().take(count.unwrap_or(WIDTH));
        self.refine(starts.filter_map(moved).collect(), 1)
    }

    /// Rounds of moves on the `width` best, until they stop helping.
    fn refine(&self, mut found: Vec<Judged>, width: usize) -> Vec<Judged> {
        let mut idle = 0;
        let mut is_striding = true;
        let mut made = Vec::new();
        for round in 3.. {
            sort(&mut found);
            let allowance = self.allowance * if is_striding { OVERTIME } else { 1.0 };
            let is_spent =
                self.fold.work() - self.work_before > allowance || self.fold.monitor.is_stopped();
            if found.is_empty() || is_spent || idle == IDLE_ROUNDS {
                break;
            }
            let mut tries = Vec::new();
            for (place, parent) in found.iter().take(width).enumerate() {
                for change in self.moves(&parent.candidate, round, place) {
                    // Only moves that draw at random can end otherwise a second time.
                    let is_random =
                        matches!(change, Move::Widen(_) | Move::WidenAlike | Move::Deepen);
                    if is_random || !made.contains(&(parent.rank(), change)) {
                        made.push((parent.rank(), change));
                        tries.push((parent, change));
                    }
                }
            }
            let children = self.round(round, tries);
            let earlier: Vec<&Judged> = found.iter().collect();
            let gains = self.gains(&children, &earlier, GAIN * self.fold.resolution());
            idle = if gains { 0 } else { idle + 1 };
            is_striding = self.gains(&children, &earlier, STRIDE * self.fold.resolution());
            found.extend(children);
        }
        found
    }

    /// What is tried on the candidate at this place in the ranking.
    fn moves(&self, candidate: &Candidate, round: usize, place: usize) -> Vec<Move> {
        let mut moves = match (round + place) % 2 {
            1 => vec![Move::Widen(MIXED)],
            _ => vec![Move::WidenAlike],
        };
        let runs_freely = self.fold.criteria.horizon.is_none();
        if runs_freely && candidate.objective == Objective::OneStep {
            moves.push(Move::Release);
        } else if place == 0 && self.may_feed_through(candidate) && round % 3 == 1 {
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
            let child = self.fitted(start, STEPS[round.min(3)])?;

            // A fit that ended where it began would only crowd the ranking.
            let has_moved = (child.candidate.noise() / parent.candidate.noise() - 1.0).abs() > 1e-4;
            (has_moved || round <= 1).then_some(child)
        };
        let tries = tries.into_par_iter().with_max_len(1).enumerate();
        tries.filter_map(attempt).collect()
    }

    fn most_coefficients(&self, parent: &Candidate) -> usize {
        let record = self.fold.record;
        let most = match parent.integrators {
            0 => (COEFFICIENTS_EACH * record.outputs)
                .clamp(MOST_COEFFICIENTS[0], MOST_COEFFICIENTS[1]),
            _ => (INTEGRATED_COEFFICIENTS * record.outputs).min(MOST_COEFFICIENTS[1]),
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
            None => ADDED.max(fold.record.outputs).max(known / 3),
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

/// The best candidates, and the best of the lowest order, since a small model extrapolates better.
fn leaders(found: &[Judged]) -> Vec<&Judged> {
    let mut ranked: Vec<&Judged> = found.iter().collect();
    ranked.sort_by(|a, b| a.rank().total_cmp(&b.rank()));
    let orders = ranked.iter().map(|judged| judged.candidate.plant_order());
    let lowest = orders
        .enumerate()
        .min_by_key(|&(_, order)| order)
        .map(|(place, _)| place);
    let places = (0..ranked.len()).filter(|&place| place < LEADERS || Some(place) == lowest);
    places.map(|place| ranked[place]).collect()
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
