//! End-to-end tests: the built `tenko` with real servers. One module an area.

mod coding_agents;
mod cli;
mod alerts;
mod harness;
mod systems;
mod hub;
mod irc;
mod shell;
