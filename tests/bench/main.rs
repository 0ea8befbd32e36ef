//! Benchmarks of the built `tenko`: `tests/bench/run [SECTION…]`. One module a section.

mod alerts;
mod aop;
mod coding_agents;
mod extremes;
mod fleet;
mod history;
mod irc;
mod latency;
mod limits;
mod load;
mod measure;
mod peer;
mod race;
mod scale;
mod shapes;
mod startup;
mod systems;
mod upkeep;
mod web;
mod wide;

use std::process::ExitCode;

use futures_util::{FutureExt, future::LocalBoxFuture};

type Section = (&'static str, fn() -> LocalBoxFuture<'static, ()>);

#[rustfmt::skip]
const SECTIONS: &[Section] = &[
    ("peer", || race::run().boxed_local()),
    ("alone", || race::alone().boxed_local()),
    ("latency", || latency::run().boxed_local()),
    ("small", || scale::run(100).boxed_local()),
    ("medium", || scale::run(10_000).boxed_local()),
    ("large", || scale::run(100_000).boxed_local()),
    ("million", || scale::run(1_000_000).boxed_local()),
    ("shapes", || shapes::run().boxed_local()),
    ("overload", || extremes::overload().boxed_local()),
    ("rest", || extremes::rest().boxed_local()),
    ("irc", || irc::run().boxed_local()),
    ("growth", || upkeep::growth().boxed_local()),
    ("upkeep", || upkeep::run().boxed_local()),
    ("aop", || aop::run().boxed_local()),
    ("board", || systems::board().boxed_local()),
    ("history-day", || history::day().boxed_local()),
    ("history-now", || history::now().boxed_local()),
    ("hook", || coding_agents::hook().boxed_local()),
    ("limits", || limits::run().boxed_local()),
    ("otlp", || coding_agents::otlp().boxed_local()),
    ("instar", || systems::instar().boxed_local()),
    ("run", || systems::command().boxed_local()),
    ("alerts", || alerts::run().boxed_local()),
    ("startup", || startup::run().boxed_local()),
    ("web", || web::run().boxed_local()),
    ("wide-small", || wide::run(100).boxed_local()),
    ("wide-medium", || wide::run(10_000).boxed_local()),
    ("wide-million", || wide::run(1_000_000).boxed_local()),
    ("quarter", || wide::quarter().boxed_local()),
];

#[tokio::main]
async fn main() -> ExitCode {
    // Cargo adds flags of its own, such as `--bench`.
    let wanted: Vec<String> = std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    let names: Vec<&str> = SECTIONS.iter().map(|(name, _)| *name).collect();
    if let Some(unknown) = wanted.iter().find(|name| !names.contains(&name.as_str())) {
        eprintln!("there is no section {unknown:?}; choose from {}", names.join(", "));
        return ExitCode::FAILURE;
    }
    for (name, run) in SECTIONS.iter().filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|it| it == name)) {
        println!("# {name}");
        run().await;
    }
    ExitCode::SUCCESS
}
