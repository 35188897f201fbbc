//! A fitted map from rows of data to features: embedding, scaling and dictionary.

pub(crate) mod embedding;
mod options;
pub(crate) mod transitions;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use self::embedding::Stretch;
use super::algebra::block::Block;
use super::dictionary::{
    Classification, FeatureMap, Map, Role, ScoreMemo, SimplexMap, Slopes, ensure_size,
};
use super::{Data, Embedding, Layout, Matrix};
use crate::error::{Result, ensure};
use crate::simd::vectorized;
pub use options::LiftOptions;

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

impl Lift {
    /// Whether the features are nonnegative and sum to one. If not, they start with the states.
    pub fn is_simplex(&self) -> bool {
        self.simplex_map().is_some()
    }

    fn simplex_map(&self) -> Option<&dyn SimplexMap> {
        match self.maps.first()?.role() {
            Role::Simplex(map) => Some(map),
            Role::Features(_) => None,
        }
    }

    /// The maps whose features follow `z`, each with the position of its first.
    pub(crate) fn feature_maps(&self) -> impl Iterator<Item = (usize, &dyn FeatureMap)> {
        let mut end = self.embedding.dimension();
        self.maps.iter().filter_map(move |map| {
            let Role::Features(map) = map.role() else {
                return None;
            };
            let first = end;
            end += map.count();
            Some((first, map))
        })
    }

    /// The column and lag of each leading feature that is an entry of `z`: all of them, or none.
    pub(crate) fn taps(&self) -> impl Iterator<Item = (usize, usize)> {
        self.embedding.taps().take(self.leading())
    }

    fn leading(&self) -> usize {
        self.simplex_map().map_or(self.embedding.dimension(), |_| 0)
    }

    /// How many leading features are the present states: all of them, or none.
    pub(crate) fn read_states(&self) -> usize {
        self.leading().min(self.embedding.states)
    }

    /// How many directions no data can excite: simplex coordinates always sum to one.
    pub(crate) fn dependencies(&self) -> usize {
        usize::from(self.is_simplex())
    }

    /// Whether any feature is a product of entries of `z`.
    pub(crate) fn has_monomials(&self) -> bool {
        self.feature_maps()
            .any(|(_, map)| !map.monomials().is_empty())
    }

    /// The number of features.
    pub fn features(&self) -> usize {
        match self.simplex_map() {
            Some(map) => map.count(),
            None => {
                let added: usize = self.feature_maps().map(|(_, map)| map.count()).sum();
                self.embedding.dimension() + added
            }
        }
    }

    /// The number of features, inputs and their products.
    pub fn regressors(&self) -> usize {
        self.features() + self.embedding.inputs * (1 + self.bilinear.len())
    }

    /// How many leading features a model is there to predict: the states, or all simplex coordinates.
    pub(crate) fn predicted(&self) -> usize {
        self.simplex_map()
            .map_or(self.embedding.states, SimplexMap::count)
    }

    /// The regressor that is `input` times the feature at `place` of `bilinear`.
    pub(crate) fn product(&self, input: usize, place: usize) -> usize {
        self.features() + self.embedding.inputs + input * self.bilinear.len() + place
    }

    /// Equal for lifts that compute the same features.
    pub(crate) fn digest(&self) -> blake3::Hash {
        let parts = (&self.embedding, &self.scaling, &self.maps, &self.bilinear);
        blake3::hash(&postcard::to_vec(&parts).unwrap_or_default())
    }

    /// The names of the features, then the inputs, then their products.
    pub fn names(&self) -> Vec<String> {
        let z = self.embedding.names(&self.layout);
        let mut names = self
            .simplex_map()
            .map_or_else(|| z.clone(), |map| map.names(&z));
        for (_, map) in self.feature_maps() {
            names.extend(map.names(&z));
        }
        let inputs = self.embedding.input_names(&self.layout);
        names.extend_from_slice(&inputs);
        for input in &inputs {
            for &feature in &self.bilinear {
                names.push(format!("{}*{input}", names[feature]));
            }
        }
        names
    }

    /// Refuses a stored lift whose parts do not fit together.
    pub(crate) fn validate(&self) -> Result<()> {
        ensure_size(self.embedding.dimension() as f64)?;
        let z = self.embedding.names(&self.layout);
        for (i, map) in self.maps.iter().enumerate() {
            let fits = match map.role() {
                Role::Features(map) => map.fits(&z),
                Role::Simplex(map) => map.fits(&z) && self.maps.len() == 1,
            };
            ensure!(fits, Format: "part {} of the dictionary does not fit itself, or the {} entries of z", i + 1, z.len());
        }
        ensure!(
            self.scaling.is_empty() || self.scaling.len() == z.len(),
            Format: "the scaling does not have the length of z"
        );
        ensure!(
            self.bilinear.iter().all(|&i| i < self.features()),
            Format: "`bilinear` names a feature that does not exist"
        );
        ensure_size(self.regressors() as f64)
    }

    /// Has KAHM coordinates keep their scores where other lifts can find them.
    pub(crate) fn share_scores(&mut self, memo: &Arc<ScoreMemo>) {
        if let [Map::Kahm(machines)] = &mut self.maps[..] {
            machines.memo = memo.clone();
        }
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
        let mut features = Block::new(self.features(), z.rows());
        let mut classification = Classification::default();
        self.apply(&Block::of_points(z), &mut features, &mut classification);
        Ok((features.points(), classification.labels))
    }

    /// The transitions of `data`, which must fit this lift and hold at least one.
    pub(crate) fn runs(&self, data: &Data) -> Result<Vec<Stretch>> {
        self.layout.ensure_matches(&data.layout)?;
        let stretches = self.embedding.runs(data);
        let needed = self.embedding.warmup() + 2;
        let longest = data.longest_piece();
        ensure!(
            !stretches.is_empty(),
            Data: "too few rows: a transition needs {needed} in a row, and the longest stretch has {longest}"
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
        if let Some(map) = self.simplex_map() {
            return map.classify(&self.scaled(z), out, classification);
        }
        self.scale(z, out);
        for (first, map) in self.feature_maps() {
            map.extend(z, out, first);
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
        let mut chained = vec![0.0; z.lanes()];
        for j in 0..self.leading() {
            chained.fill(1.0 / self.read_out(j)[1]);
            visit(j, j, &chained);
        }
        let mut scaled = None;
        for (first, map) in self.feature_maps() {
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
        let features = self.features();
        vectorized(
            #[inline(always)]
            || {
                for input in 0..self.embedding.inputs {
                    let first = self.product(input, 0);
                    for (place, &feature) in self.bilinear.iter().enumerate() {
                        regressors.multiply_rows(first + place, feature, features + input);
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
