//! The commands that talk to a hub.

mod agents;
mod demo;
mod exits;
mod send;
mod show;
mod watch;
