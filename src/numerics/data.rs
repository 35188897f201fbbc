//! A set of episodes, stored by column.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Matrix;
use super::algebra::extent::Extent;
use crate::error::{Result, ensure};

/// The most numbers in one data set: 32 GB.
pub(crate) const MAX_VALUES: usize = 4_000_000_000;

/// What the columns of a data set mean.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Layout {
    /// Names of the measured states.
    pub states: Vec<String>,
    /// Names of the inputs; the last `disturbances` of them cannot be commanded.
    pub inputs: Vec<String>,
    /// How many of the inputs are measured disturbances.
    pub disturbances: usize,
    /// The time between rows, if known.
    pub dt: Option<f64>,
    /// The name of the log's time column, if it has one.
    pub time: Option<String>,
    /// The unit of each column whose log states one, by name. The time column's is that of `dt`.
    pub units: BTreeMap<String, String>,
}

/// A reading that was taken for a sensor's fault, and set aside.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Suspect {
    /// Its row, as `Piece::range` counts. A row with no input is cut out; a row beside it then
    /// stands here.
    pub row: usize,
    /// Its column: states first, then inputs.
    pub column: usize,
    /// What the log says.
    pub value: f64,
}

/// Which episode of which source rows came from.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize,
)]
pub struct Origin {
    /// The position of the file or simulation among those behind the data set.
    pub source: u32,
    /// The episode within that source.
    pub episode: u64,
}

/// Consecutive rows with no gap. An episode is one or more pieces with one origin.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Piece {
    /// The first row in the columns.
    pub start: usize,
    /// The number of rows.
    pub rows: usize,
    /// The episode it belongs to.
    pub origin: Origin,
    /// How many independent, identical episodes it stands for.
    pub count: u64,
}

/// Episodes of states and inputs. Row `k` holds the state at `k` and the input applied from `k` to
/// `k + 1`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Data {
    /// The names of the columns.
    pub layout: Arc<Layout>,
    /// States, then inputs. Parts of a large data set share them.
    pub(crate) columns: Arc<Vec<Vec<f64>>>,
    pub(crate) pieces: Vec<Piece>,
    /// Whether the episodes are independent draws from one law.
    pub independent: bool,
    /// Each column's declared rounding step; empty if none is declared.
    pub(crate) resolution: Vec<Option<f64>>,
    /// Whether a state may be NaN, for a reading that is missing. Inputs never are.
    pub(crate) has_holes: bool,
    /// In the order of their rows, which may lie outside the pieces.
    pub(crate) suspects: Arc<Vec<Suspect>>,
}

impl Piece {
    pub(crate) fn new(start: usize, rows: usize, episode: usize) -> Self {
        Piece {
            start,
            rows,
            origin: Origin {
                source: 0,
                episode: episode as u64,
            },
            count: 1,
        }
    }

    /// Its rows in the columns.
    pub fn range(&self) -> Range<usize> {
        self.start..self.start + self.rows
    }
}

impl Layout {
    /// States named `x1`, `x2`, ... and inputs `u1`, `u2`, ....
    pub fn numbered(states: usize, inputs: usize) -> Self {
        let names = |letter, count| (1..=count).map(|i| format!("{letter}{i}")).collect();
        Layout {
            states: names('x', states),
            inputs: names('u', inputs),
            ..Default::default()
        }
    }

    /// The names of all columns: states, then inputs.
    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.states.iter().chain(&self.inputs)
    }

    /// The inputs that are not disturbances.
    pub fn commands(&self) -> &[String] {
        &self.inputs[..self.inputs.len() - self.disturbances]
    }

    /// The unit of a state, an input or the time column, if the log states one.
    pub fn unit(&self, name: &str) -> Option<&str> {
        self.units.get(name).map(String::as_str)
    }

    pub(crate) fn width(&self) -> usize {
        self.states.len() + self.inputs.len()
    }

    pub(crate) fn ensure_distinct(&self) -> Result<()> {
        let mut seen = std::collections::HashSet::new();
        for name in self.names() {
            ensure!(
                seen.insert(name),
                "`{name}` is named twice among the states and inputs"
            );
        }
        Ok(())
    }

    /// Refuses data that a model or another data set of this layout would silently misread.
    pub(crate) fn ensure_matches(&self, other: &Layout) -> Result<()> {
        for (what, ours, theirs) in [
            ("states", &self.states, &other.states),
            ("inputs", &self.inputs, &other.inputs),
        ] {
            ensure!(
                ours.len() == theirs.len(),
                Data: "the {what} differ: [{}] and [{}]",
                ours.join(", "),
                theirs.join(", ")
            );
        }
        // Other names are fine (`yEst`, `yVal`); a known name in another place is a mix-up.
        for (ours, theirs) in self.names().zip(other.names()) {
            let moved = ours != theirs && self.names().any(|name| name == theirs);
            ensure!(
                !moved,
                Data: "the columns are in another order: `{theirs}` stands where `{ours}` is \
                 expected"
            );
        }
        if let (Some(ours), Some(theirs)) = (self.dt, other.dt) {
            ensure!(
                (ours / theirs - 1.0).abs() <= 0.05,
                Data: "the time steps differ: {ours} and {theirs}; use `resample`"
            );
        }
        Ok(())
    }
}

impl Data {
    pub(crate) fn new(layout: Layout, columns: Vec<Vec<f64>>, pieces: Vec<Piece>) -> Self {
        Data {
            layout: Arc::new(layout),
            columns: Arc::new(columns),
            pieces,
            ..Default::default()
        }
    }

    /// Data from one matrix per episode, with a row per sample and the columns that `layout` names.
    pub fn from_episodes(layout: Layout, episodes: &[Matrix]) -> Result<Self> {
        ensure!(!layout.states.is_empty(), "data needs at least one state");
        ensure!(
            layout.disturbances <= layout.inputs.len(),
            "there are more disturbances than inputs"
        );
        let mut columns = vec![Vec::new(); layout.width()];
        let mut pieces = Vec::new();
        for (i, episode) in episodes.iter().enumerate() {
            let found = episode.cols();
            let expected = columns.len();
            ensure!(
                found == expected,
                Data: "episode {i} has {found} columns, and the layout names {expected}"
            );
            ensure!(
                episode.is_finite(),
                Data: "episode {i} holds a value that is not finite"
            );
            pieces.push(Piece::new(columns[0].len(), episode.rows(), i));
            for (j, column) in columns.iter_mut().enumerate() {
                column.extend(episode.iter_rows().map(|row| row[j]));
            }
        }
        Ok(Data::new(layout, columns, pieces))
    }

    /// The stretches of consecutive rows.
    pub fn pieces(&self) -> &[Piece] {
        &self.pieces
    }

    /// The values of one column (states first, then inputs) in one piece.
    pub fn values(&self, column: usize, piece: &Piece) -> &[f64] {
        &self.columns[column][piece.range()]
    }

    /// The readings that were set aside within a piece.
    pub fn suspects(&self, piece: &Piece) -> &[Suspect] {
        let before = |row| self.suspects.partition_point(|suspect| suspect.row < row);
        &self.suspects[before(piece.start)..before(piece.range().end)]
    }

    /// Whether every state has a reading in this row.
    pub(crate) fn is_complete(&self, row: usize) -> bool {
        let states = &self.columns[..self.layout.states.len()];
        states.iter().all(|column| !column[row].is_nan())
    }

    /// The pieces, grouped by episode.
    pub fn episodes(&self) -> impl Iterator<Item = &[Piece]> {
        self.pieces.chunk_by(|a, b| a.origin == b.origin)
    }

    /// The number of episodes, counted ones included.
    pub fn episode_count(&self) -> u64 {
        self.episodes().map(|pieces| pieces[0].count).sum()
    }

    /// The number of rows, counted ones included.
    pub fn rows(&self) -> u64 {
        self.pieces
            .iter()
            .map(|piece| piece.rows as u64 * piece.count)
            .sum()
    }

    /// The rows of the longest stretch without a gap.
    pub(crate) fn longest_piece(&self) -> usize {
        let lengths = self.pieces.iter().map(|piece| piece.rows);
        lengths.max().unwrap_or(0)
    }

    /// The bytes of memory that it keeps alive.
    pub fn bytes(&self) -> usize {
        self.columns
            .iter()
            .map(|column| size_of_val(&column[..]))
            .sum::<usize>()
            + size_of_val(&self.pieces[..])
    }

    /// The least and greatest value of each column.
    pub fn ranges(&self) -> Vec<[f64; 2]> {
        use rayon::prelude::*;
        let range = |column: usize| {
            let of_piece = |piece| Extent::of(self.values(column, piece));
            let whole = self
                .pieces
                .iter()
                .map(of_piece)
                .fold(Extent::EMPTY, Extent::with);
            [whole.low, whole.high]
        };
        let per_task = if self.bytes() > 1 << 20 {
            1
        } else {
            usize::MAX
        };
        (0..self.columns.len())
            .into_par_iter()
            .with_min_len(per_task)
            .map(range)
            .collect()
    }

    /// Other pieces of the same columns.
    pub(crate) fn with_pieces(&self, pieces: Vec<Piece>) -> Data {
        Data {
            layout: self.layout.clone(),
            columns: self.columns.clone(),
            pieces,
            independent: self.independent,
            resolution: self.resolution.clone(),
            has_holes: self.has_holes,
            suspects: self.suspects.clone(),
        }
    }

    /// The same data in columns of its own that hold nothing else.
    pub(crate) fn compacted(&self) -> Data {
        let mut compact = self.with_pieces(Vec::new());
        compact.columns = Arc::new(vec![Vec::new(); self.columns.len()]);
        compact.suspects = Arc::default();
        compact.append(self, 0);
        compact
    }

    /// Adds the pieces of `other`, whose sources come after `sources` others.
    pub(crate) fn append(&mut self, other: &Data, sources: u32) {
        self.has_holes |= other.has_holes;
        let columns = Arc::make_mut(&mut self.columns);
        let mut start = columns[0].len();
        for (j, column) in columns.iter_mut().enumerate() {
            column.reserve(other.pieces.iter().map(|piece| piece.rows).sum());
            for piece in &other.pieces {
                column.extend_from_slice(other.values(j, piece));
            }
        }
        for piece in &other.pieces {
            let origin = Origin {
                source: piece.origin.source + sources,
                ..piece.origin
            };
            self.pieces.push(Piece {
                start,
                origin,
                ..*piece
            });
            for suspect in other.suspects(piece) {
                let row = start + suspect.row - piece.start;
                Arc::make_mut(&mut self.suspects).push(Suspect { row, ..*suspect });
            }
            start += piece.rows;
        }
    }

    /// The same data, cut at every row that lacks a state.
    pub(crate) fn complete(&self) -> std::borrow::Cow<'_, Data> {
        if !self.has_holes {
            return std::borrow::Cow::Borrowed(self);
        }
        let mut pieces = Vec::new();
        for piece in &self.pieces {
            let holes = piece.range().filter(|&row| !self.is_complete(row));
            let mut start = piece.start;
            for end in holes.chain([piece.range().end]) {
                if end > start {
                    pieces.push(Piece {
                        start,
                        rows: end - start,
                        ..*piece
                    });
                }
                start = end + 1;
            }
        }
        std::borrow::Cow::Owned(Data {
            has_holes: false,
            ..self.with_pieces(pieces)
        })
    }

    /// The same data with every counted episode listed on its own.
    pub(crate) fn expanded(&self) -> Result<std::borrow::Cow<'_, Data>> {
        const MAX_EPISODES: u64 = 100_000_000;
        if self.pieces.iter().all(|piece| piece.count == 1) {
            return Ok(std::borrow::Cow::Borrowed(self));
        }
        let episodes = self.episode_count();
        ensure!(
            episodes <= MAX_EPISODES,
            Limit: "this stage takes at most {MAX_EPISODES} episodes, not {episodes}"
        );
        let copies = self.pieces.iter().flat_map(|piece| {
            let copy = |i| Origin {
                episode: piece.origin.episode + i,
                ..piece.origin
            };
            (0..piece.count).map(move |i| Piece {
                origin: copy(i),
                count: 1,
                ..*piece
            })
        });
        Ok(std::borrow::Cow::Owned(self.with_pieces(copies.collect())))
    }
}
