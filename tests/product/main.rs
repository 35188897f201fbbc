//! The product as users meet it: the real binary, in a temporary folder.

mod acceptance;
mod audit;
mod closing;
mod commands;
mod docs;
mod forger;
mod formats;
mod guesses;
mod hardware;
mod identification;
mod incremental;
mod layouts;
mod library;
mod lineage;
mod logs;
mod losses;
mod manifests;
mod predictions;
mod project;
mod report;
mod roles;
mod shards;
mod slurm;
mod store;
mod stored_models;
mod training;
