//! Named arrays, as MATLAB and NumPy files are written from them.

/// A value to export.
pub(crate) enum Array {
    /// Its shape, and its entries row by row.
    Numbers(Vec<usize>, Vec<f64>),
    Text(String),
    Texts(Vec<String>),
}
