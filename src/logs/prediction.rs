//! Reads a log for a model to predict, with no keys given.

use std::sync::Arc;

use super::guess::{self, Hints};
use super::segments::{self, Part};
use super::{Load, Purpose, merge};
use crate::error::{At, Result, bail};
use crate::io::{self, Dialect, InputFile, Request};
use crate::numerics::{Data, Layout, Piece};

pub(crate) struct ModelLog {
    /// In the model's order of columns. A state that the log lacks is NaN.
    pub data: Data,
    /// The name of the column of episodes.
    pub episode: Option<String>,
    /// The file's rows in order; or the rows of `data`, where readings had to be merged or
    /// resampled.
    pub rows: Vec<LogRow>,
    /// What was dropped, set aside or assumed.
    pub notes: Vec<String>,
}

pub(crate) struct LogRow {
    /// Its row in the columns of `data`. A repeated row has none, nor has one that lacks an input.
    pub at: Option<usize>,
    /// As written; empty if there is none.
    pub time: String,
    pub episode: String,
}

/// Finds the table, the time and the episodes as `init` does. The states' columns may be absent or
/// empty.
pub(crate) fn read_for_model(
    file: &InputFile,
    model: &Layout,
    dialect: &Dialect,
) -> Result<ModelLog> {
    let files = std::slice::from_ref(file);
    let hints = Hints {
        states: model.states.clone(),
        inputs: model.inputs.clone(),
        dialect: dialect.clone(),
        ..Default::default()
    };
    let (keys, present) = guess::for_prediction(files, &hints, model.dt)?;
    if keys.signals().is_empty() {
        bail!(Data: "{}: it has none of the model's columns: {}", file.name, model.states.join(", "));
    }
    let record = merge::read(&keys, files, false)?;
    let part = segments::part(record, &keys, Purpose::Prediction).at(&file.name)?;
    let parts = std::slice::from_ref(&part);
    let found = super::layout(&keys, parts, &[files])?;
    let rows = match part.record.lines {
        Some(_) => file_rows(file, &keys, &part)?,
        None => merged_rows(&part),
    };

    let Part {
        mut data, record, ..
    } = part;
    let length = data.columns[0].len();
    let columns = Arc::make_mut(&mut data.columns);
    for (j, _) in present.iter().enumerate().filter(|(_, present)| !**present) {
        columns.insert(j, vec![f64::NAN; length]);
        data.has_holes = true;
        for suspect in Arc::make_mut(&mut data.suspects) {
            suspect.column += usize::from(suspect.column >= j);
        }
    }
    data.layout = Arc::new(Layout {
        states: model.states.clone(),
        inputs: model.inputs.clone(),
        disturbances: model.disturbances,
        ..found
    });
    Ok(ModelLog {
        data,
        episode: keys.label_column().map(str::to_owned),
        rows,
        notes: record.notes,
    })
}

fn file_rows(file: &InputFile, keys: &Load, part: &Part) -> Result<Vec<LogRow>> {
    let signals = keys.signals();
    let mut request: Request = keys.request(&signals);
    let times = request.time.len();
    request.labels = [&request.time[..], &request.labels].concat();
    let log = io::read(file, &request)?;
    let (time, episode) = log.labels.split_at(times);
    let row_of = |row: usize| LogRow {
        at: None,
        time: time
            .iter()
            .map(|cells| cells.at(row))
            .collect::<Vec<_>>()
            .join(" "),
        episode: episode
            .first()
            .map_or("", |labels| labels.at(row))
            .to_owned(),
    };
    let mut rows: Vec<LogRow> = (0..log.rows).map(row_of).collect();
    for row in part.data.pieces().iter().flat_map(Piece::range) {
        rows[part.record.file_row(row)].at = Some(row);
    }
    // Spreadsheets end their exports in rows of bare separators.
    while rows
        .last()
        .is_some_and(|row| row.at.is_none() && row.time.trim().is_empty())
    {
        rows.pop();
    }
    Ok(rows)
}

fn merged_rows(part: &Part) -> Vec<LogRow> {
    let record = &part.record;
    let mut rows = Vec::new();
    for piece in part.data.pieces() {
        let number = piece.origin.episode as usize;
        let episode = &record.episodes[record.episodes.partition_point(|e| e.number < number)];
        let time = |row: usize| {
            record
                .time
                .as_ref()
                .map(|time| time.shown(time.values[row]))
        };
        rows.extend(piece.range().map(|row| LogRow {
            at: Some(row),
            time: time(row).unwrap_or_default(),
            episode: episode.label.clone(),
        }));
    }
    rows
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_keep_their_order_and_their_times_and_states_may_be_absent() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let rows = "a,8:00:00,1,5\nb,8:00:00,2,6\na,8:00:02,3,\nb,8:00:02,4,\n";
        std::fs::write(&file, format!("Test 4\nrun,clock,U1,x2\n{rows}")).unwrap();
        let file = InputFile::open("log.csv".into(), file.path().into()).unwrap();
        let log = read_for_model(&file, &Layout::numbered(2, 1), &Dialect::default()).unwrap();

        let places: Vec<_> = log.rows.iter().map(|row| row.at.unwrap()).collect();
        assert_eq!(places, [0, 2, 1, 3]);
        assert_eq!([&log.rows[3].time, &log.rows[3].episode], ["8:00:02", "b"]);
        assert_eq!(log.data.layout.dt, Some(2.0));
        let columns = format!("{:?}", log.data.columns);
        let expected = "[[NaN, NaN, NaN, NaN], [5.0, NaN, 6.0, NaN], [1.0, 3.0, 2.0, 4.0]]";
        assert_eq!(columns, expected);
    }
}
