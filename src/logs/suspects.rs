//! Finds the readings that are a sensor's fault code and no measurement.
//!
//! A code is one exact value far outside all others. A real step or peak is left alone, since the
//! signal passes through other values on its way, stays there, or follows an input.

use super::Load;
use super::extremes::Extremes;
use super::record::Record;
use crate::io::BAD_READING;
use crate::numerics::Suspect;

/// An unknown code stands in at most one row of so many, and never for more than `LONGEST_RUN` in a
/// row.
const RARITY: usize = 20;
const LONGEST_RUN: usize = 5;

/// Whether loggers are known to write it: nines, the ends of an integer's range, or a huge number.
fn is_known_code(value: f64) -> bool {
    const ENDS: [f64; 8] = [
        127.0, 128.0, 888.0, 8888.0, 32_767.0, 32_768.0, 65_535.0, 27_315.0,
    ];
    const WIDE_ENDS: [f64; 3] = [2_147_483_647.0, 2_147_483_648.0, 4_294_967_295.0];
    let size = value.abs();
    // With its point anywhere, as an integer register is scaled.
    let digits = format!("{}", size as f32).replace('.', "");
    let is_nines = digits.len() >= 2 && digits.bytes().all(|digit| digit == b'9');
    let is_end = digits.parse().is_ok_and(|whole| ENDS.contains(&whole));
    size >= 1e30
        || size >= 99.0 && (is_nines || is_end)
        || size == 999.25
        || WIDE_ENDS.contains(&size)
}

/// The readings of a column other than the candidates.
struct Rest {
    low: f64,
    high: f64,
    largest_step: f64,
    count: usize,
}

impl Rest {
    fn of(column: &[f64], without: &[f64]) -> Rest {
        let mut rest = Rest {
            low: f64::INFINITY,
            high: f64::NEG_INFINITY,
            largest_step: 0.0,
            count: 0,
        };
        let mut previous = f64::NAN;
        for &value in column
            .iter()
            .filter(|x| x.is_finite() && !without.contains(x))
        {
            rest.low = rest.low.min(value);
            rest.high = rest.high.max(value);
            rest.largest_step = rest.largest_step.max((value - previous).abs());
            rest.count += 1;
            previous = value;
        }
        rest
    }
}

/// Whether some input makes one of its few large moves just before each run of these rows.
fn follows_an_input(runs: &[&[usize]], inputs: &[Vec<f64>]) -> bool {
    inputs.iter().any(|input| {
        let all = Rest::of(input, &[]);
        let moves = |row: &usize| (input[*row] - input[row - 1]).abs() > 0.5 * (all.high - all.low);
        let is_preceded =
            |run: &&[usize]| (run[0].saturating_sub(3).max(1)..=run[0]).any(|row| moves(&row));
        runs.iter().all(is_preceded) && (1..input.len()).filter(moves).count() <= 4 * runs.len()
    })
}

/// The rows of each code in a column. `inputs` is `None` for a column that may jump at will.
fn codes_in(column: &[f64], extremes: &Extremes, inputs: Option<&[Vec<f64>]>) -> Vec<Vec<usize>> {
    let mut candidates = Vec::new();
    for end in &extremes.ends {
        if is_known_code(end.value) || end.repeats && inputs.is_some() {
            candidates.push(end.value);
        }
    }
    if candidates.is_empty() {
        return Vec::new();
    }
    // One code may hide another behind it.
    let mut rest = Rest::of(column, &candidates);
    while candidates.len() < 6
        && let Some(code) = [rest.low, rest.high]
            .into_iter()
            .find(|&x| x.is_finite() && is_known_code(x))
    {
        candidates.push(code);
        rest = Rest::of(column, &candidates);
    }
    let range = rest.high - rest.low;
    let is_code = |value: f64, rows: &[usize]| {
        let distance = (rest.low - value).max(value - rest.high);
        let is_sudden = inputs.is_some() && distance > 5.0 * rest.largest_step;
        if is_known_code(value) {
            return rows.len() < rest.count && (distance > 2.0 * range || is_sudden);
        }
        let runs: Vec<&[usize]> = rows.chunk_by(|a, b| a + 1 == *b).collect();
        let is_brief =
            RARITY * rows.len() <= rest.count && runs.iter().all(|run| run.len() <= LONGEST_RUN);
        // Many sensors read zero when they drop out.
        let is_apart = distance > range || value == 0.0;
        // The first rows of each run of a simulation are alike too, and a fast plant leaves them at
        // once.
        let is_far = is_sudden && is_apart && rows[0] > 0;
        is_far && is_brief && !follows_an_input(&runs, inputs.unwrap_or_default())
    };
    let mut codes = Vec::new();
    for value in candidates.into_iter().filter(|_| range > 0.0) {
        let rows: Vec<usize> = (0..column.len())
            .filter(|&row| column[row] == value)
            .collect();
        if is_code(value, &rows) {
            codes.push(rows);
        }
    }
    codes
}

/// Replaces the codes by `BAD_READING`, and says so in the record's notes.
pub(super) fn set_aside(record: &mut Record, extremes: &[Extremes], keys: &Load) -> Vec<Suspect> {
    let states = keys.states.len();
    let mut suspects = Vec::new();
    for (column, name) in keys.signals().iter().enumerate() {
        // The rows of snapshot pairs do not follow each other.
        let is_continuous = column < states && keys.next.is_empty();
        let inputs = is_continuous.then(|| &record.columns[states..]);
        for rows in codes_in(&record.columns[column], &extremes[column], inputs) {
            let value = record.columns[column][rows[0]];
            let shown = if value.abs() < 1e15 {
                value.to_string()
            } else {
                format!("{value:e}")
            };
            record.notes.push(format!(
                "set aside {} reading(s) of {shown} in `{name}` as a sensor's fault, the first at {}; \
                 `missing: [{shown}]` confirms that, and `keep_suspects: true` keeps them",
                rows.len(),
                record.place(rows[0])
            ));
            for row in rows {
                record.columns[column][row] = BAD_READING;
                suspects.push(Suspect { row, column, value });
            }
        }
    }
    suspects.sort_by_key(|suspect| suspect.row);
    suspects
}
