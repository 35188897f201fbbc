//! A fitted map from rows of data to features: embedding, scaling and dictionary.

pub(crate) mod embedding;
pub(crate) mod transitions;

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::embedding::Stretch;
use super::algebra::block::Block;
use super::dictionary::{
    Classification, Dictionary, Map, Slopes, Training, ensure_size, standardized,
};
use super::{Data, Embedding, Layout, Matrix};
use crate::error::{Result, ensure};
use crate::param::{self, Files};
use crate::simd::vectorized;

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

/// A dictionary fitted to data. It holds no lifted matrix: features are computed where they are used.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Lift {
    /// The columns it reads.
    pub layout: Arc<Layout>,
    /// How it reads them.
    pub embedding: Embedding,
    /// The mean and standard deviation of each entry of `z`; empty without scaling.
    pub(crate) scaling: Vec<[f64; 2]>,
    /// One simplex map, or any number of maps whose features follow `z` itself.
    pub(crate) maps: Vec<Map>,
    /// The features that also enter multiplied by each input.
    pub(crate) bilinear: Vec<usize>,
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
            Err(crate::error::error!("give the centers as a list"))
        })
    }

    pub(crate) fn build(
        &self,
        layout: &Arc<Layout>,
        data: Option<&Data>,
        read: ReadCenters,
    ) -> Result<Lift> {
        let (states, inputs) = (layout.states.len(), layout.inputs.len());
        let LiftOptions {
            delays,
            dead_time,
            feedthrough,
            ..
        } = *self;
        let embedding = Embedding {
            states,
            inputs,
            delays,
            dead_time,
            feedthrough,
        };
        ensure_size(embedding.dimension() as f64)?;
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
        let stretches = data
            .as_ref()
            .map(|data| lift.runs(data))
            .transpose()?
            .unwrap_or_default();
        let mut moments = Vec::new();
        if let Some(data) = &data {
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
    let (count, first) = (
        embedding::count(stretches) as f64,
        column[stretches[0].start - lag],
    );
    let mean = first + values().map(|x| x - first).sum::<f64>() / count;
    let deviation = (values().map(|x| (x - mean).powi(2)).sum::<f64>() / count).sqrt();
    [
        mean,
        if deviation > 1e-12 * mean.abs() {
            deviation
        } else {
            1.0
        },
    ]
}

impl Lift {
    /// Whether the features are nonnegative and sum to one. If not, they start with the states.
    pub fn is_simplex(&self) -> bool {
        self.maps.first().is_some_and(|map| map.get().is_simplex())
    }

    /// Whether any feature is a product of entries of `z`.
    pub(crate) fn has_monomials(&self) -> bool {
        self.maps
            .iter()
            .any(|map| map.get().monomials().is_some_and(|terms| !terms.is_empty()))
    }

    /// The number of features.
    pub fn features(&self) -> usize {
        let leading = if self.is_simplex() {
            0
        } else {
            self.embedding.dimension()
        };
        leading + self.maps.iter().map(|map| map.get().count()).sum::<usize>()
    }

    /// The number of features, inputs and their products.
    pub fn regressors(&self) -> usize {
        self.features() + self.embedding.inputs * (1 + self.bilinear.len())
    }

    /// How many leading features a model is there to predict: the states, or all simplex coordinates.
    pub(crate) fn predicted(&self) -> usize {
        if self.is_simplex() {
            self.features()
        } else {
            self.embedding.states
        }
    }

    /// The regressor that is `input` times the feature at `place` of `bilinear`.
    pub(crate) fn product(&self, input: usize, place: usize) -> usize {
        self.features() + self.embedding.inputs + input * self.bilinear.len() + place
    }

    /// Equal for lifts that compute the same features.
    pub(crate) fn digest(&self) -> blake3::Hash {
        let parts = (&self.embedding, &self.scaling, &self.maps, &self.bilinear);
        blake3::hash(&postcard::to_stdvec(&parts).unwrap_or_default())
    }

    /// The names of the features, then the inputs, then their products.
    pub fn names(&self) -> Vec<String> {
        let z = self.embedding.names(&self.layout);
        let mut names = if self.is_simplex() {
            Vec::new()
        } else {
            z.clone()
        };
        self.maps
            .iter()
            .for_each(|map| names.extend(map.get().names(&z)));
        let inputs = self.embedding.input_names(&self.layout);
        let products = inputs
            .iter()
            .flat_map(|u| self.bilinear.iter().map(move |&i| (i, u)));
        let products: Vec<String> = products.map(|(i, u)| format!("{}*{u}", names[i])).collect();
        names.into_iter().chain(inputs).chain(products).collect()
    }

    /// The features of embedded states, one per row.
    pub fn transform(&self, z: &Matrix) -> Result<Matrix> {
        Ok(self.classify(z)?.0)
    }

    /// The same, with each state's label if the features are simplex coordinates.
    pub fn classify(&self, z: &Matrix) -> Result<(Matrix, Vec<usize>)> {
        let expected = self.embedding.dimension();
        ensure!(
            z.cols() == expected,
            "the lift takes {expected} values per row, not {}",
            z.cols()
        );
        let (mut features, mut classification) = (
            Block::new(self.features(), z.rows()),
            Classification::default(),
        );
        self.apply(&Block::of_points(z), &mut features, &mut classification);
        Ok((features.points(), classification.labels))
    }

    /// The transitions of `data`, which must fit this lift and hold at least one.
    pub(crate) fn runs(&self, data: &Data) -> Result<Vec<Stretch>> {
        self.layout.ensure_matches(&data.layout)?;
        let stretches = self.embedding.runs(data);
        let (needed, longest) = (
            self.embedding.warmup() + 2,
            data.pieces.iter().map(|p| p.rows).max().unwrap_or(0),
        );
        ensure!(
            !stretches.is_empty(),
            "too few rows: a transition needs {needed} in a row, and the longest stretch has {longest}"
        );
        Ok(stretches)
    }

    /// `[mean, deviation]` such that entry `j` of `z` is `mean + deviation * feature j`.
    pub(crate) fn read_out(&self, j: usize) -> [f64; 2] {
        self.scaling.get(j).copied().unwrap_or([0.0, 1.0])
    }

    /// Writes the features of each lane of `z` to the leading rows of `out`.
    pub(crate) fn apply(&self, z: &Block, out: &mut Block, classification: &mut Classification) {
        out.set_lanes(z.lanes());
        if self.is_simplex() {
            let map = self.maps[0].get();
            return map.classify(&self.scaled(z), out, classification);
        }
        self.scale(z, out);
        let mut first = z.rows();
        for map in self.maps.iter().map(Map::get) {
            map.extend(z, out, first);
            first += map.count();
        }
    }

    /// The derivative of each feature (a row) by each entry of `z` (a column), in the data's units.
    ///
    /// `z` must have `embedding.dimension()` entries. Simplex coordinates have no state read-out to
    /// linearize, and give zeros.
    pub fn jacobian(&self, z: &[f64]) -> Matrix {
        let dimension = self.embedding.dimension();
        let mut point = Block::new(dimension, 1);
        point.set_lane(0, z.iter().copied().take(dimension));
        let mut jacobian = Matrix::zeros(self.features(), dimension);
        self.differentiate(&point, &mut |feature, entry, slope| {
            jacobian[(feature, entry)] = slope[0];
        });
        jacobian
    }

    /// Visits the entries of `jacobian` for every lane of `z`, each at most once; the rest are zero.
    pub(crate) fn differentiate(&self, z: &Block, visit: Slopes) {
        if self.is_simplex() {
            return;
        }
        let mut chained = vec![0.0; z.lanes()];
        for j in 0..z.rows() {
            chained.fill(1.0 / self.read_out(j)[1]);
            visit(j, j, &chained);
        }
        let mut scaled = None;
        let mut first = z.rows();
        for map in self.maps.iter().map(Map::get) {
            if self.scaling.is_empty() || map.reads_raw() {
                map.differentiate(z, &mut |i, j, slope| visit(first + i, j, slope));
            } else {
                let scaled = scaled.get_or_insert_with(|| self.scaled(z));
                map.differentiate(scaled, &mut |i, j, slope| {
                    let unit = 1.0 / self.scaling[j][1];
                    for (chained, slope) in chained.iter_mut().zip(slope) {
                        *chained = slope * unit;
                    }
                    visit(first + i, j, &chained);
                });
            }
            first += map.count();
        }
    }

    /// Writes `z` as the dictionary sees it to the leading rows of `out`.
    fn scale(&self, z: &Block, out: &mut Block) {
        for j in 0..z.rows() {
            let Some([mean, deviation]) = self.scaling.get(j) else {
                out.row_mut(j).copy_from_slice(z.row(j));
                continue;
            };
            for (out, x) in out.row_mut(j).iter_mut().zip(z.row(j)) {
                *out = (x - mean) / deviation;
            }
        }
    }

    fn scaled(&self, z: &Block) -> Block {
        let mut scaled = Block::new(z.rows(), z.lanes());
        self.scale(z, &mut scaled);
        scaled
    }

    /// Fills the rows of products in a block that holds features and inputs.
    pub(crate) fn multiply_inputs(&self, regressors: &mut Block) {
        if self.bilinear.is_empty() {
            return;
        }
        let (features, inputs) = (self.features(), self.embedding.inputs);
        vectorized(
            #[inline(always)]
            || {
                for j in 0..inputs {
                    for (k, &i) in self.bilinear.iter().enumerate() {
                        regressors.multiply_rows(
                            features + inputs + j * self.bilinear.len() + k,
                            i,
                            features + j,
                        );
                    }
                }
            },
        );
    }

    /// The regressors of the transitions from `rows`, one per lane.
    pub(crate) fn regressors_at(&self, data: &Data, rows: &[usize]) -> Block {
        let mut z = Block::new(self.embedding.dimension(), rows.len());
        let mut out = Block::new(self.regressors(), rows.len());
        self.embedding.gather(data, rows, &mut z);
        self.apply(&z, &mut out, &mut Classification::default());
        self.embedding
            .gather_inputs(data, rows, &mut out, self.features());
        self.multiply_inputs(&mut out);
        out
    }
}
