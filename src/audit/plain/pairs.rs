//! The transitions of a data set, embedded and lifted.

use std::ops::Range;

use crate::error::Result;
use crate::numerics::{Data, Embedding, Lift, Matrix, Piece};

/// Transitions that are lifted at once.
const CHUNK: usize = 128;

/// One transition.
pub(super) struct Pair<'a> {
    pub piece: &'a Piece,
    /// The current row within the piece.
    pub row: usize,
    /// Features, inputs and their products.
    pub now: &'a [f64],
    pub next: &'a [f64],
    pub label: usize,
}

struct Reader<'a> {
    embedding: &'a Embedding,
    data: &'a Data,
}

impl Reader<'_> {
    /// Input `j` as it acted `back` steps before the step from row `k`.
    fn acting(&self, piece: &Piece, k: usize, back: usize, j: usize) -> f64 {
        let embedding = self.embedding;
        let row = k + usize::from(embedding.feedthrough) - back - embedding.dead_time;
        self.data.values(embedding.states + j, piece)[row]
    }

    /// Entry `j` of the embedded state: the states and their past, then the inputs' past.
    fn embedded(&self, piece: &Piece, k: usize, j: usize) -> f64 {
        let &Embedding {
            states,
            inputs,
            delays,
            ..
        } = self.embedding;
        match j.checked_sub(states * (delays + 1)) {
            None => self.data.values(j % states, piece)[k - j / states],
            Some(j) => self.acting(piece, k, 1 + j / inputs, j % inputs),
        }
    }
}

/// Visits every transition in order; one of a counted episode once.
pub(super) fn each_pair(lift: &Lift, data: &Data, mut visit: impl FnMut(Pair)) -> Result<()> {
    let embedding = &lift.embedding;
    let has_inputs = embedding.inputs > 0;
    let first = embedding.delays + if has_inputs { embedding.dead_time } else { 0 };
    let mut chunk = Vec::new();
    let mut room = CHUNK;
    for piece in data.pieces() {
        let mut start = first;
        while start + 1 < piece.rows {
            let end = (start + room).min(piece.rows - 1);
            chunk.push((piece, start..end));
            room -= end - start;
            start = end;
            if room == 0 {
                visit_chunk(lift, data, &chunk, &mut visit)?;
                chunk.clear();
                room = CHUNK;
            }
        }
    }
    if chunk.is_empty() {
        return Ok(());
    }
    visit_chunk(lift, data, &chunk, &mut visit)
}

fn visit_chunk(
    lift: &Lift,
    data: &Data,
    chunk: &[(&Piece, Range<usize>)],
    visit: &mut impl FnMut(Pair),
) -> Result<()> {
    let embedding = &lift.embedding;
    let reader = Reader { embedding, data };
    // Each stretch is followed by the row that its last transition reaches.
    let mut places = Vec::new();
    for (piece, rows) in chunk {
        places.extend((rows.start..=rows.end).map(|k| (*piece, k)));
    }
    let entry = |i: usize, j| reader.embedded(places[i].0, places[i].1, j);
    let z = Matrix::from_fn(places.len(), embedding.dimension(), entry);
    let (features, labels) = lift.classify(&z)?;

    let mut regressors = Vec::new();
    let mut i = 0;
    for (piece, rows) in chunk {
        for row in rows.clone() {
            let now = features.row(i);
            let inputs = (0..embedding.inputs).map(|j| reader.acting(piece, row, 0, j));
            regressors.clear();
            regressors.extend_from_slice(now);
            regressors.extend(inputs.clone());
            for input in inputs {
                regressors.extend(lift.bilinear.iter().map(|&j| now[j] * input));
            }
            visit(Pair {
                piece,
                row,
                now: &regressors,
                next: features.row(i + 1),
                label: labels.get(i).copied().unwrap_or(0),
            });
            i += 1;
        }
        i += 1;
    }
    Ok(())
}
