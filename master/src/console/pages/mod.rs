//! A file for each page, or for each part of one that is large.

pub(super) mod audit;
pub(super) mod automation;
mod columns;
mod data_use;
pub(super) mod device;
pub(super) mod devices;
pub(super) mod enrolment;
pub(super) mod job;
pub(super) mod jobs;
mod map;
pub(super) mod overview;
pub(super) mod releases;
mod rollout;
pub(super) mod run;
mod run_form;
pub(super) mod sign_in;
pub(super) mod tokens;
