#![allow(dead_code)]
mod error;
pub mod expr;
pub mod numerics;
pub mod param;
mod simd;
pub mod table;
pub use error::{Error, Result};
