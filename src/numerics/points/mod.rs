//! Clouds of points: how they cluster, and how they fill space.

pub(crate) mod geometry;
pub(crate) mod kmeans;
