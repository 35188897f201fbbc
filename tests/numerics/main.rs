//! The numerics through the library, against closed forms, brute force and seeded simulation.

mod control;
mod derivatives;
mod diagnosis;
mod fits;
mod identification;
mod methods;
mod plans;
mod refusals;
mod risk;
mod samplers;
mod signals;
mod support;
mod theory;
mod units;
