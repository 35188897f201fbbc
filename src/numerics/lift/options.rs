//! The parameters of a lift, and how it is learned from data.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Lift;
use super::embedding::{self, Embedding, Stretch};
use crate::error::{Result, ensure, error};
use crate::numerics::dictionary::{Dictionary, Training, ensure_size, standardized};
use crate::numerics::{Data, Layout, Matrix};
use crate::param::{self, Files};

/// How to turn states into features.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LiftOptions {
    /// The observables.
    pub dictionary: Dictionary,
    /// Past states and inputs to keep in the lifted state.
    #[serde(default, deserialize_with = "param::small_index")]
    pub delays: usize,
    /// Whole steps before an input acts.
    #[serde(default, deserialize_with = "param::small_index")]
    pub dead_time: usize,
    /// Z-scores the embedded state before the dictionary sees it.
    #[serde(default)]
    pub scale: bool,
    /// Lets the input at step k+1 act on the state at step k+1.
    #[serde(default)]
    pub feedthrough: bool,
}

/// Reads a file of centers, given the names of their coordinates.
pub(crate) type ReadCenters<'a> = &'a dyn Fn(&Files, &[String]) -> Result<Matrix>;

impl LiftOptions {
    /// Whether anything must be learned from data.
    pub fn learns(&self) -> bool {
        self.scale || self.dictionary.learns()
    }

    /// Fits the lift to `data`.
    pub fn learn(&self, data: &Data) -> Result<Lift> {
        self.build(&data.layout, Some(data), &|_, _| {
            Err(error!("give the centers as a list"))
        })
    }

    pub(crate) fn build(
        &self,
        layout: &Arc<Layout>,
        data: Option<&Data>,
        read: ReadCenters,
    ) -> Result<Lift> {
        let embedding = Embedding::new(layout, self.delays, self.dead_time, self.feedthrough)?;
        let data = data
            .filter(|_| self.learns() || self.dictionary.standardizes())
            .map(Data::expanded)
            .transpose()?;
        ensure!(
            data.is_some() || !self.learns(),
            "this lift is learned from data, and none is given"
        );
        let mut lift = Lift {
            layout: layout.clone(),
            embedding,
            scaling: vec![],
            maps: vec![],
            bilinear: vec![],
        };
        let mut stretches = Vec::new();
        let mut moments = Vec::new();
        if let Some(data) = &data {
            stretches = lift.runs(data)?;
            let of_tap =
                |(column, lag): (usize, usize)| tap_moments(&data.columns[column], lag, &stretches);
            moments.extend(embedding.taps().map(of_tap));
        }
        if self.scale {
            lift.scaling.clone_from(&moments);
        }
        let points = |most: usize| match &data {
            Some(data) => {
                let rows = embedding::spread_rows(&stretches, most);
                standardized(&embedding.points(data, &rows), &lift.scaling)
            }
            None => Matrix::default(),
        };
        let names = embedding.names(layout);
        let training = Training {
            names: &names,
            moments: &moments,
            scaled: self.scale,
            points: &points,
            read: &|files| read(files, &names),
        };
        (lift.maps, lift.bilinear) = self.dictionary.learn(&training)?;
        ensure_size(lift.regressors() as f64)?;
        Ok(lift)
    }
}

/// The mean and standard deviation of one tap; 1 stands in for the deviation of a constant.
fn tap_moments(column: &[f64], lag: usize, stretches: &[Stretch]) -> [f64; 2] {
    let values = || {
        stretches
            .iter()
            .flat_map(|stretch| &column[stretch.start - lag..][..stretch.transitions])
    };
    let count = embedding::count(stretches) as f64;
    // About the first value, so that a constant's mean is exact.
    let first = column[stretches[0].start - lag];
    let mean = first + values().map(|x| x - first).sum::<f64>() / count;
    let deviation = (values().map(|x| (x - mean).powi(2)).sum::<f64>() / count).sqrt();
    let varies = deviation > 1e-12 * mean.abs();
    [mean, if varies { deviation } else { 1.0 }]
}
