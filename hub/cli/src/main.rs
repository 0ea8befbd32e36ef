//! The `tenko` binary.

mod aop_api;
mod client;
mod commands;
mod config;
mod data_folder;
mod demo;
mod filters;
mod flags;
mod lookup;
mod nats_child;
mod otlp;
mod outbox;
mod runtime;
mod terminal;

use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    choose_tls();
    flags::parse().run().unwrap_or_else(|error| {
        terminal::note(format_args!("{error:#}"));
        ExitCode::FAILURE
    })
}

#[allow(deprecated, reason = "async-nats is built on ring, and one TLS library is enough")]
fn choose_tls() {
    // This fails only if a provider is already installed.
    let _ = rustls::crypto::ring::default_provider().install_default();
}
