//! The commands that talk to a hub.

mod agents;
mod demo;
mod doctor;
mod exits;
mod send;
mod show;
mod watch;
