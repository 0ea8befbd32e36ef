//! What every command pays before it does anything.

use crate::measure::{Samples, time_command};

pub async fn run() {
    let samples: Samples = (0..200).map(|_| time_command(tenko_harness::tenko(&["--version"]))).collect();
    samples.print("tenko --version");
}
