//! Progress bars on standard error. They show only on a terminal, and leave nothing behind.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

pub fn of_bytes(doing: &'static str, total: u64) -> ProgressBar {
    bar(doing, total, "{bytes} of {total_bytes}")
}

pub fn of_records(doing: &'static str) -> ProgressBar {
    bar(doing, 0, "{human_pos} of {human_len} records")
}

fn bar(doing: &'static str, total: u64, amounts: &str) -> ProgressBar {
    let template = format!("{{spinner}} {doing} {{wide_bar}} {amounts}, {{eta}} to go");
    let style = ProgressStyle::with_template(&template).expect("the template is valid");
    // A bar of no length is drawn full.
    let bar = ProgressBar::new(total.max(1)).with_style(style).with_finish(ProgressFinish::AndClear);
    bar.enable_steady_tick(Duration::from_millis(100));
    bar
}
