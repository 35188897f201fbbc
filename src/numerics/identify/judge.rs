//! A candidate with its verdict on the held rows.

use super::candidate::Candidate;
use super::confinement::confined;
use super::fold::Fold;
use super::score::Score;
use crate::numerics::algebra::matrix::squared_distance;
use crate::numerics::model::Member;
use crate::numerics::model::kernel::Kernel;
use crate::simd::vectorized;

/// What a rank adds to the log of the error: for running away under stress, and for the log of the size.
const FRAGILE_PENALTY: f64 = 2.0;
const SIZE_PENALTY: f64 = 0.05;
/// A model's memory is measured after this share of the record.
const SLOW_SHARE: usize = 8;

#[derive(Clone)]
pub(super) struct Judged {
    pub candidate: Candidate,
    /// The member as it would be used, within its limits.
    pub confined: Member,
    pub score: Score,
    /// Whether it runs away under inputs a little unlike the record's.
    pub is_fragile: bool,
}

impl Judged {
    pub fn of(candidate: Candidate, fold: &Fold) -> Judged {
        let confined = confined(&candidate, fold);
        let mut score = Score::of(&confined.member, fold);
        if score.error().is_finite() {
            score.memory = memory(&confined.member, candidate.plant_order(), fold);
        }
        fold.monitor.report(score.error());
        Judged {
            candidate,
            confined: confined.member,
            score,
            is_fragile: confined.is_fragile,
        }
    }

    /// What a search sorts by; lower is better.
    pub fn rank(&self) -> f64 {
        let doubt = FRAGILE_PENALTY * f64::from(self.is_fragile);
        let size = SIZE_PENALTY * (self.candidate.size() as f64).ln();
        self.score.log_error() + doubt + size
    }
}

/// How much a usual change of the plant's first state still shows in the outputs much later.
fn memory(member: &Member, plant_order: usize, fold: &Fold) -> f64 {
    let record = fold.record;
    let span = record.rows() / SLOW_SHARE;
    let piece = record.pieces.iter().find(|piece| piece.len() > span);
    let Some(piece) = piece.filter(|_| fold.criteria.horizon.is_none()) else {
        return 0.0;
    };
    let mut kernel = Kernel::new(member);
    let mut late_outputs = |pattern: fn(usize) -> f64| {
        let mut state = member.state_mean.clone();
        for (i, x) in state[..plant_order].iter_mut().enumerate() {
            *x += pattern(i) / member.state_precision[(i, i)].sqrt();
        }
        kernel.set_state(&state);
        let mut outputs = Vec::new();
        vectorized(
            #[inline(always)]
            || {
                for k in 0..span {
                    kernel.evaluate(record.input(piece.start + k));
                    if 4 * k >= 3 * span {
                        outputs.extend_from_slice(kernel.outputs());
                    }
                    kernel.advance(false);
                }
            },
        );
        outputs
    };
    let unmoved = late_outputs(|_| 0.0);

    let patterns: [fn(usize) -> f64; 2] = [|_| 1.0, |i| if i % 2 == 0 { 1.0 } else { -1.0 }];
    let shown =
        |pattern| squared_distance(&late_outputs(pattern), &unmoved) / unmoved.len().max(1) as f64;
    patterns
        .into_iter()
        .map(shown)
        .fold(0.0, f64::max)
        .sqrt()
        .min(1.0)
}
