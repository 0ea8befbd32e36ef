//! End-to-end tests: the built `tenko` with real servers. One module an area.

mod harness;
mod systems;
