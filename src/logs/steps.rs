//! Are a log's time steps even? Gaps and stray short steps cut it; any other unevenness is refused.

use super::record::Record;
use crate::error::{Result, bail, ensure};
use crate::numerics::{Piece, statistics};

/// A step this many times the median is a gap.
pub(super) const GAP: f64 = 1.5;
/// The same where stamps are so coarse that even steps read as one or two of their units.
const COARSE_GAP: f64 = 2.1;
/// A step this many times the median is short, unless the steps around it make up for it.
const SHORT: f64 = 0.6;
/// How far the rate may differ between stretches, episodes and files.
pub(super) const RATE_TOLERANCE: f64 = 0.1;
/// Rates are measured over this many steps.
const BLOCK: usize = 32;

/// The median step. Beyond a million it is a sample's; the stride is odd, so that it takes no side
/// in a jitter.
pub(super) fn median(steps: &[f64]) -> f64 {
    let mut sample: Vec<f64> = steps
        .iter()
        .copied()
        .step_by((steps.len() >> 20) | 1)
        .collect();
    statistics::median(&mut sample)
}

pub(super) fn ensure_time_passes(median: f64) -> Result<()> {
    ensure!(
        median != 0.0,
        Data: "most rows share their time with the row before; if each row is one reading of a \
         signal, set `long`; if they are of different runs, set `episode`; if the stamps are only \
         too coarse, leave `time` out and give `dt`"
    );
    Ok(())
}

/// To four digits.
pub(super) fn shown(step: f64) -> f64 {
    format!("{step:.3e}").parse().unwrap_or(step)
}

/// The steps within pieces.
struct Steps {
    lengths: Vec<f64>,
    /// The row at which each ends.
    rows: Vec<usize>,
    /// Where each episode's steps are.
    episodes: Vec<std::ops::Range<usize>>,
    median: f64,
    /// `GAP` or `COARSE_GAP`.
    gap: f64,
}

/// The mean step of a stretch, without its gaps.
struct Rate {
    row: usize,
    step: f64,
    standard_error: f64,
}

impl Steps {
    fn of(pieces: &[Piece], times: &[f64]) -> Steps {
        let mut rows = Vec::new();
        let mut episodes = Vec::new();
        for episode in pieces.chunk_by(|a, b| a.origin == b.origin) {
            let start = rows.len();
            rows.extend(episode.iter().flat_map(|piece| piece.range().skip(1)));
            episodes.push(start..rows.len());
        }
        let lengths: Vec<f64> = rows
            .iter()
            .map(|&row| times[row] - times[row - 1])
            .collect();
        let median = median(&lengths);
        let gap = if is_coarse(&lengths, median) {
            COARSE_GAP
        } else {
            GAP
        };
        Steps {
            lengths,
            rows,
            episodes,
            median,
            gap,
        }
    }

    fn rates(&self) -> Vec<Rate> {
        let mut rates = Vec::new();
        for episode in self.episodes.iter().filter(|episode| !episode.is_empty()) {
            let blocks = (episode.len() / BLOCK).max(1);
            for block in 0..blocks {
                let [from, to] =
                    [block, block + 1].map(|i| episode.start + i * episode.len() / blocks);
                let mut lengths = self.lengths[from..to].to_vec();
                let longest = self.gap * statistics::median(&mut lengths).max(self.median);
                lengths.retain(|&length| length <= longest);
                // Under three steps tell nothing of a rate.
                let spread = statistics::deviation(&lengths).filter(|_| lengths.len() >= 3);
                rates.push(Rate {
                    row: self.rows[from],
                    step: statistics::mean(&lengths),
                    standard_error: spread.unwrap_or(f64::INFINITY) / (lengths.len() as f64).sqrt(),
                });
            }
        }
        rates
    }

    /// How much earlier than an even clock of this step the rows after step `i` are, against those
    /// before.
    fn slip(&self, i: usize, episode: &std::ops::Range<usize>, step: f64) -> f64 {
        const REACH: usize = 16;
        let around = i.saturating_sub(REACH).max(episode.start)..(i + REACH).min(episode.end);
        // A late stamp makes a long step and then a short one. A real gap makes up for nothing.
        let ordinary = around.filter(|&j| self.lengths[j] < 1.95 * self.median);
        let weight = |j: usize| 1.0 - i.abs_diff(j) as f64 / REACH as f64;
        ordinary.map(|j| weight(j) * (step - self.lengths[j])).sum()
    }

    /// Whether step `i` is short for another reason than jitter or rounding. `mean` is the usual
    /// step.
    fn is_short(&self, i: usize, episode: &std::ops::Range<usize>, mean: f64) -> bool {
        let length = self.lengths[i];
        if length >= SHORT * self.median {
            return false;
        }
        if length == 0.0 {
            return self.slip(i, episode, mean) > 0.7 * mean;
        }
        // Rounding gives steps of one unit among steps of two, but never two of them in a row.
        let is_half = |j: usize| (2.0 * self.lengths[j] / self.median - 1.0).abs() < 1e-3;
        let beside = [i.wrapping_sub(1), i + 1]
            .into_iter()
            .filter(|j| episode.contains(j));
        if is_half(i) && !beside.into_iter().any(is_half) {
            return self.slip(i, episode, mean) > 0.45 * mean;
        }
        self.slip(i, episode, self.median) > 0.45 * self.median
    }
}

/// Whether long steps are frequent and yet the clock is steady over many steps, as dropped rows
/// would not leave it.
fn is_coarse(lengths: &[f64], usual: f64) -> bool {
    let long = lengths
        .iter()
        .filter(|&&length| length > GAP * usual)
        .count();
    let spans: Vec<f64> = lengths
        .as_chunks::<{ 2 * BLOCK }>()
        .0
        .iter()
        .map(|b| b.iter().sum())
        .collect();
    if 20 * long < lengths.len() || spans.len() < 3 {
        return false;
    }
    let span = median(&spans);
    let steady = spans
        .iter()
        .filter(|&&other| (other - span).abs() <= 1.01 * usual);
    // Rounding also spreads its long steps evenly.
    let rows = (0..lengths.len()).filter(|&i| lengths[i] > GAP * usual);
    let apart: Vec<f64> = rows
        .clone()
        .zip(rows.skip(1))
        .map(|(a, b)| (b - a) as f64)
        .collect();
    let spacing = median(&apart);
    let even = apart
        .iter()
        .filter(|&&other| (other - spacing).abs() <= 1.0);
    10 * steady.count() >= 8 * spans.len() && 10 * even.count() >= 9 * apart.len()
}

fn is_even(pieces: &[Piece], times: &[f64]) -> bool {
    let mut shortest = f64::INFINITY;
    let mut longest: f64 = 0.0;
    for pair in pieces
        .iter()
        .flat_map(|piece| times[piece.range()].windows(2))
    {
        shortest = shortest.min(pair[1] - pair[0]);
        longest = longest.max(pair[1] - pair[0]);
    }
    shortest > 0.0 && longest <= (1.0 + RATE_TOLERANCE) * shortest
}

/// The pieces, cut so that every step within them is the same but for jitter and rounding.
pub(super) fn cut(pieces: Vec<Piece>, record: &mut Record) -> Result<Vec<Piece>> {
    if is_even(&pieces, record.times()) {
        return Ok(pieces);
    }
    let steps = Steps::of(&pieces, record.times());
    ensure_time_passes(steps.median)?;
    let rates = steps.rates();
    let mut means: Vec<f64> = rates.iter().map(|rate| rate.step).collect();
    means.sort_by(f64::total_cmp);
    // One that occurs: halfway between two rates, each would be near enough.
    let usual = means[(means.len() - 1) / 2];
    let differs = |rate: &&Rate| {
        (rate.step - usual).abs() > RATE_TOLERANCE * usual + 4.0 * rate.standard_error
    };
    if let Some(rate) = rates.iter().find(differs) {
        bail!(
            Data: "{}: the time step is {} here, and {} elsewhere; use `resample` for one step, \
             or `rows` for one part",
            record.place(rate.row), shown(rate.step), shown(usual)
        );
    }

    let mut cuts = Vec::new();
    let mut short = Vec::new();
    for episode in &steps.episodes {
        for i in episode.clone() {
            if steps.lengths[i] > steps.gap * steps.median {
                cuts.push(steps.rows[i]);
            } else if steps.is_short(i, episode, usual) {
                cuts.push(steps.rows[i]);
                short.push(i);
            }
        }
    }
    if let Some(&first) = short.first() {
        let found = format!(
            "{} time step(s) far shorter than the usual {}, the first of {} at {}",
            short.len(),
            shown(steps.median),
            shown(steps.lengths[first]),
            record.place(steps.rows[first])
        );
        ensure!(
            short.len() <= (steps.lengths.len() / 50).max(2),
            Data: "it has {found}; use `resample` for one step"
        );
        record.notes.push(format!("cut the log at {found}"));
    }
    if 4 * cuts.len() > steps.lengths.len() {
        let note =
            "over a quarter of the time steps are gaps; `resample` would use more of the log";
        record.notes.push(note.into());
    }
    Ok(split_at(&pieces, &cuts))
}

/// Starts a new piece at each of `cuts`, which ascend and lie within the pieces.
fn split_at(pieces: &[Piece], cuts: &[usize]) -> Vec<Piece> {
    let mut cuts = cuts.iter().copied().peekable();
    let mut parts = Vec::new();
    for piece in pieces {
        let mut start = piece.start;
        while start < piece.range().end {
            let end = piece.range().end;
            let end = cuts.next_if(|&cut| cut < end).unwrap_or(end);
            parts.push(Piece {
                start,
                rows: end - start,
                ..*piece
            });
            start = end;
        }
    }
    parts
}
