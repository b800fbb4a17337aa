//! Rewrites small hand-assembled modules. Whatever is accepted must also verify.

mod blobs;
mod fixture;
mod frames;
mod options;
mod refusals;
mod stores;
mod tables;
