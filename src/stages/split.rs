//! `split`: the training or the test part of a data set.

use std::ops::Range;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::DATA;
use super::inputs::{Extent, data_of, data_output, part_of};
use crate::engine::{Node, Output, Traits};
use crate::error::{Result, bail, ensure};
use crate::manifest::{Port, Scope, Stage};
use crate::numerics::Piece;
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
}

impl Stage for Split {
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
        let data = data_of(node, "data")?;
        let data = data.expanded()?;
        let (episodes, mut pieces) = (data.episodes().collect::<Vec<_>>(), Vec::new());
        if self.unit == Unit::Episode {
            pieces = self
                .kept(episodes.len())
                .map(|kept| episodes[kept].concat())
                .concat();
        }
        for episode in episodes.iter().filter(|_| self.unit == Unit::Time) {
            for kept in self.kept(episode.iter().map(|piece| piece.rows).sum()) {
                let mut before = 0;
                for piece in *episode {
                    let (from, to) = (kept.start.max(before), kept.end.min(before + piece.rows));
                    pieces.extend((from < to).then(|| Piece {
                        start: piece.start + from - before,
                        rows: to - from,
                        ..*piece
                    }));
                    before += piece.rows;
                }
            }
        }
        ensure!(
            !pieces.is_empty(),
            "too few rows or episodes: this part of {} episode(s) is empty",
            episodes.len()
        );
        data_output(part_of(&data, pieces))
    }
}
