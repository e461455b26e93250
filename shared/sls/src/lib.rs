//! The state compiler and the requisite engine.

pub mod compile;
pub mod engine;
pub mod limits;
pub mod pillar;
pub mod render;
pub mod top;
