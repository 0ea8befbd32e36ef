//! End-to-end tests: the built `tenko` with real servers. One module an area.

mod alerts;
mod cli;
mod coding_agents;
mod deploy;
mod harness;
mod history;
mod hub;
mod irc;
mod operations;
mod shell;
mod systems;
mod web;
