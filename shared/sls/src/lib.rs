//! The state compiler and the requisite engine.
