//! End-to-end tests: the built `tenko` with real servers. One module an area.

mod coding_agents;
mod harness;
mod systems;
