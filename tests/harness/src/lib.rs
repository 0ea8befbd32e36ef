//! Starts real hubs and servers for tests and benchmarks. Whatever goes wrong here panics, and so fails the test.

mod aop;
mod backdated;
mod board;
mod browser;
mod cap;
mod hub;
mod instar;
mod irc;
mod nats;
mod ports;
mod process;
mod prometheus;
mod wait;

use std::{
    env,
    path::{Path, PathBuf},
};

pub use aop::Aop;
pub use backdated::Backdated;
pub use board::Board;
pub use browser::Browser;
pub use cap::capped;
pub use hub::{Hub, HubBuilder, http_client, json_lines};
pub use instar::Instar;
pub use irc::{Ircd, Resident};
pub use nats::{Nats, NatsBuilder, Subscription};
pub use nix::sys::signal::Signal;
pub use ports::free_port;
pub use process::{Output, Process, children_of, command, is_alive, memory_mib, run, run_with_input, signal, tenko};
pub use prometheus::{Prometheus, Samples, remote_write};
pub use wait::{Outcome, PATIENCE, wait_for, wait_up_to};

/// The root of the checkout.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("the harness is in tests/harness")
}

/// Where `tests/run` puts what it installs.
pub fn tools() -> PathBuf {
    repository().join(".tools")
}

/// Finds a program that the tests need.
pub fn program(name: &str) -> PathBuf {
    let path = env::var_os("PATH").unwrap_or_default();
    let folders = env::split_paths(&path).chain(["/usr/sbin".into(), tools().join("bin")]);
    which::which_in(name, env::join_paths(folders).ok(), ".")
        .unwrap_or_else(|_| panic!("{name} is not installed; tests/run installs it"))
}

/// The time `seconds` ago, as RFC 3339.
pub fn ago(seconds: i64) -> String {
    (jiff::Timestamp::now() - jiff::SignedDuration::from_secs(seconds)).to_string()
}
