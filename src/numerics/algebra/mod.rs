//! Matrices, vector lanes, elementary functions and ordered parallel sums.

pub(crate) mod block;
pub(crate) mod eigen;
pub(crate) mod elementary;
pub(crate) mod extent;
pub(crate) mod extreme;
pub(crate) mod factor;
pub(crate) mod matrix;
pub(crate) mod parallel;
pub(crate) mod simplex;
