//! Coordinates and labels that the user computed elsewhere.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::map::{Classification, Recipe, SimplexMap, Training};
use crate::error::{Result, ensure, position_of};
use crate::numerics::algebra::block::Block;

/// Parameters of the dictionary of ready-made coordinates.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Columns {
    /// The states that are the coordinates. Default: all but the label.
    #[serde(default)]
    pub coordinates: Vec<String>,
    /// The state that holds each row's class, from 0. Default: the largest coordinate's.
    pub label: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Selection {
    coordinates: Vec<usize>,
    label: Option<usize>,
}

impl Recipe for Columns {
    type Map = Selection;

    fn learn(&self, training: &Training) -> Result<Selection> {
        let position = |name: &String| position_of("state", name, training.names);
        let label = self.label.as_ref().map(position).transpose()?;
        let mut coordinates = self
            .coordinates
            .iter()
            .map(position)
            .collect::<Result<Vec<_>>>()?;
        if coordinates.is_empty() {
            coordinates.extend((0..training.names.len()).filter(|&j| Some(j) != label));
        }
        ensure!(
            !coordinates.is_empty(),
            "no state is left to be a coordinate"
        );
        Ok(Selection { coordinates, label })
    }
}

impl SimplexMap for Selection {
    fn count(&self) -> usize {
        self.coordinates.len()
    }

    fn names(&self, z: &[String]) -> Vec<String> {
        self.coordinates.iter().map(|&j| z[j].clone()).collect()
    }

    fn fits(&self, z: &[String]) -> bool {
        self.count() > 0
            && self
                .coordinates
                .iter()
                .chain(&self.label)
                .all(|&j| j < z.len())
    }

    fn classify(&self, z: &Block, out: &mut Block, classification: &mut Classification) {
        for (i, &j) in self.coordinates.iter().enumerate() {
            out.row_mut(i).copy_from_slice(z.row(j));
        }
        let label = |lane: usize| match self.label.map(|j| z.row(j)[lane]) {
            Some(label) if label as usize as f64 == label => label as usize,
            Some(_) => usize::MAX,
            None => (0..self.count())
                .rev()
                .max_by(|&a, &b| out.row(a)[lane].total_cmp(&out.row(b)[lane]))
                .unwrap_or(0),
        };
        classification.labels = (0..z.lanes()).map(label).collect();
    }
}
