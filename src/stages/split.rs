//! `split`: the training or the test part of a data set.

use std::ops::Range;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::DATA;
use super::inputs::{Extent, data_output, data_with_holes, part_of};
use crate::engine::{Derivation, Node, Output, Traits};
use crate::error::{Result, bail, ensure};
use crate::manifest::{Port, Scope, StageKind};
use crate::numerics::{Data, Piece};

use crate::table::{Column, Record};

#[derive(PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Part {
    /// All but the test part.
    Train,
    /// The part held out.
    Test,
}

#[derive(Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Unit {
    /// Rows, within each episode.
    #[default]
    Time,
    /// Whole episodes.
    Episode,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct Split {
    /// Which part to give.
    part: Part,
    /// The fraction at the end that is held out, rounded down.
    test: Option<f64>,
    /// In place of `test`: the number of consecutive blocks.
    folds: Option<usize>,
    /// The block that is held out, from 0.
    fold: Option<usize>,
    /// What is counted.
    #[serde(default)]
    unit: Unit,
}

impl Split {
    fn held_out(&self, count: usize) -> Range<usize> {
        match (self.folds, self.fold) {
            (Some(folds), Some(fold)) => fold * count / folds..(fold + 1) * count / folds,
            _ => count - (self.test.unwrap_or(0.0) * count as f64 + 1e-9) as usize..count,
        }
    }

    /// The stretches of `0..count` in the part.
    fn kept(&self, count: usize) -> [Range<usize>; 2] {
        let test = self.held_out(count);
        if self.part == Part::Test {
            [test, 0..0]
        } else {
            [0..test.start, test.end..count]
        }
    }

    /// The stretches of an episode's rows in the part. Only rows with every state are counted, so
    /// that each part has its share of readings.
    fn kept_rows(&self, data: &Data, episode: &[Piece]) -> [Range<usize>; 2] {
        let total = episode.iter().map(|piece| piece.rows).sum();
        let mut complete = Vec::new();
        if data.has_holes {
            let rows = episode.iter().flat_map(Piece::range).enumerate();
            complete.extend(rows.filter_map(|(i, row)| data.is_complete(row).then_some(i)));
        }
        if complete.is_empty() {
            return self.kept(total);
        }
        let position = |count: usize| match count {
            0 => 0,
            _ => complete.get(count).copied().unwrap_or(total),
        };
        self.kept(complete.len())
            .map(|kept| position(kept.start)..position(kept.end))
    }
}

/// The pieces that hold these rows of an episode, counted from its start.
fn stretch_of(episode: &[Piece], rows: Range<usize>) -> Vec<Piece> {
    let mut stretch = Vec::new();
    let mut before = 0;
    for piece in episode {
        let from = rows.start.max(before);
        let to = rows.end.min(before + piece.rows);
        if from < to {
            stretch.push(Piece {
                start: piece.start + from - before,
                rows: to - from,
                ..*piece
            });
        }
        before += piece.rows;
    }
    stretch
}

impl StageKind for Split {
    type Parameters = Self;
    const TRAITS: Traits = Traits::new(
        "split",
        DATA,
        "divided",
        "The training or the test part of a data set.",
    );
    const PORTS: &[Port] = &[Port::new("data", DATA, "The data to divide.").many()];

    fn prepare(split: Self, _: &Scope) -> Result<Self> {
        match (split.test, split.folds, split.fold) {
            (Some(test), None, None) => ensure!(
                test > 0.0 && test < 1.0,
                "`test` must be between 0 and 1, not {test}"
            ),
            (None, Some(folds), Some(fold)) => {
                ensure!(
                    (2..=1_000_000).contains(&folds),
                    "`folds` must be from 2 to 1,000,000, not {folds}"
                );
                ensure!(
                    fold < folds,
                    "`fold` must be from 0 to {}, not {fold}",
                    folds - 1
                );
            }
            _ => bail!("give either `test`, or `folds` and `fold`"),
        }
        Ok(split)
    }

    fn columns() -> Vec<Column> {
        Extent::columns()
    }

    fn run(&self, node: Node) -> Result<Output> {
        let data = data_with_holes(node, "data")?;
        let data = data.expanded()?;
        let episodes: Vec<&[Piece]> = data.episodes().collect();
        let mut pieces = Vec::new();
        match self.unit {
            Unit::Episode => {
                for kept in self.kept(episodes.len()) {
                    pieces.extend(episodes[kept].concat());
                }
            }
            Unit::Time => {
                for episode in &episodes {
                    for kept in self.kept_rows(&data, episode) {
                        pieces.extend(stretch_of(episode, kept));
                    }
                }
            }
        }
        ensure!(
            !pieces.is_empty(),
            Data: "too few rows or episodes: this part of {} episode(s) is empty",
            episodes.len()
        );
        data_output(part_of(&data, pieces))
    }

    fn derivation(&self, _: Node) -> Derivation {
        const SCALE: usize = 1 << 40;
        let fraction = |count: usize| count as f64 / SCALE as f64;
        Derivation::Part {
            by_episode: self.unit == Unit::Episode,
            kept: self
                .kept(SCALE)
                .map(|kept| fraction(kept.start)..fraction(kept.end)),
        }
    }
}
