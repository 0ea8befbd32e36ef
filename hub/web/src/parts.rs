//! The small pieces that views share. Agents' text goes through `line` or `prose`, and maud escapes it.

use maud::{Markup, Render, html};
use tenko_schemas::{Health, Time, api, clip, printable, shown, spoken_duration};

use crate::{address::Address, visit::Visit};

/// As much of a text as a row has room for.
pub const ROW_BYTES: usize = 240;
/// More sources than this are reached from the Sources view.
const SOURCE_CHOICES: usize = 200;

/// `text` on one line, cut short past `bytes`.
pub fn line(text: &str, bytes: usize) -> String {
    let kept = clip(text, bytes);
    let ellipsis = if kept.len() < text.len() { "…" } else { "" };
    printable(&kept.replace(['\n', '\r', '\t'], " ")).into_owned() + ellipsis
}

/// All of `text`, with its line breaks.
pub fn prose(text: &str) -> Markup {
    let lines: Vec<_> = text.lines().map(|text| line(text, usize::MAX)).collect();
    html! { span.prose { (lines.join("\n")) } }
}

/// `1,234,567`.
pub fn number(count: u64) -> String {
    let digits = count.to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

/// `1 agent`, `2 agents`.
pub fn several(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", number(count), if count == 1 { "" } else { "s" })
}

/// A word, a shape and a colour.
pub fn health(health: Health) -> Markup {
    badge(health, health.as_str())
}

pub fn badge(like: Health, word: &str) -> Markup {
    html! { span.health.(like.as_str()) { (word) } }
}

pub fn answered(acknowledged: bool, silenced: bool) -> Markup {
    html! {
        @if acknowledged { " " span.tag { "acknowledged" } }
        @if silenced { " " span.tag { "silenced" } }
    }
}

/// The time from `from` to `to`, in whole seconds so that it does not flicker.
pub fn span(from: Time, to: Time) -> String {
    spoken_duration(to.0.saturating_sub(from.0) / 1000 * 1000)
}

/// `words`, with the exact moment behind them.
pub fn timed(visit: &Visit, time: Time, words: impl Render) -> Markup {
    html! { time datetime=(time) title=(visit.clock(time, "%F %T")) { (words) } }
}

pub fn ago(visit: &Visit, time: Time) -> Markup {
    timed(visit, time, span(time, visit.now) + " ago")
}

/// The time of day, with the date unless it is today's.
pub fn when(visit: &Visit, time: Time) -> Markup {
    let is_today = visit.clock(time, "%F") == visit.clock(visit.now, "%F");
    timed(visit, time, visit.clock(time, if is_today { "%T" } else { "%b %-d, %T" }))
}

/// What people call an agent. Its id may be a session's.
pub fn name(agent: &api::Agent) -> String {
    line(agent.labels.get("name").filter(|name| !name.trim().is_empty()).unwrap_or(&agent.agent), ROW_BYTES)
}

pub fn agent_link(agent: &api::Agent) -> Markup {
    html! { a.name href=(shown::agent_page(&agent.source, &agent.agent)) data-row { (name(agent)) } }
}

pub fn run_link(source: &str, run: &str) -> Markup {
    html! { a href=(Address::run(source, run)) { (line(run, ROW_BYTES)) } }
}

/// An element's id, by which the script knows it from one update to the next.
pub fn key(kind: &str, source: &str, name: &str) -> String {
    format!("{kind}.{source}.{}", tenko_schemas::subjects::token(name))
}

/// Where a person answers an agent: its link, or else the machine and folder that it runs in.
pub fn where_to_answer(agent: &api::Agent) -> Markup {
    let label = |name| agent.labels.get(name).map(|value| line(value, ROW_BYTES));
    html! {
        @if let Some(link) = &agent.link {
            "Answer at " (outside_link(link))
        } @else {
            "Answer in " (agent.source)
            @if let Some(host) = label("host") { ", on " code { (host) } }
            @if let Some(root) = label("root") { ", in " code { (root) } }
            @if let Some(pid) = label("pid") { ", process " code { (pid) } }
        }
    }
}

/// Only a web address becomes a link, and it reads as where it leads.
pub fn outside_link(link: &str) -> Markup {
    let is_plain = |url: &url::Url| url.username().is_empty() && url.password().is_none();
    match url::Url::parse(link).ok().filter(|url| matches!(url.scheme(), "http" | "https") && is_plain(url)) {
        Some(url) => html! { a href=(url) target="_blank" rel="noopener noreferrer" { (line(url.as_str(), 100)) } },
        None => html! { code { (line(link, ROW_BYTES)) } },
    }
}

/// A share of a budget or of a context window. It reads 100 only once all is used.
pub fn gauge(per_cent: f64) -> Markup {
    let (whole, like) = (per_cent.floor(), shown::warning_at(per_cent).unwrap_or(Health::Unknown));
    html! { span.gauge.(like) { svg aria-hidden="true" { rect width={ (whole.min(100.0)) "%" } height="100%" {} } (whole) "%" } }
}

pub fn copyable(text: &str) -> Markup {
    html! { span.copyable { code { (line(text, usize::MAX)) } (copy_button(text)) } }
}

pub fn copy_button(text: &str) -> Markup {
    html! { button.quiet type="button" data-copy=(text) { "Copy" } }
}

/// A row of a `dl`.
pub fn fact(title: &str, value: Option<impl Render>) -> Markup {
    html! { @if let Some(value) = value { dt { (title) } dd { (value) } } }
}

pub fn error_fact(error: Option<&str>) -> Markup {
    fact("Error", error.map(|error| html! { span.error { (prose(error)) } }))
}

/// For the end of a row.
pub fn brief_error(error: Option<&str>) -> Markup {
    html! { @if let Some(error) = error { " " span.error { (line(error, ROW_BYTES)) } } }
}

/// A filter with one choice. `any` names the choice of none.
pub fn choice(visit: &Visit, name: &str, any: &str, options: impl IntoIterator<Item = (String, String)>) -> Markup {
    let (chosen, mut options) = (visit.address.get(name), Vec::from_iter(options));
    // An address may name several, or one that is gone.
    if let Some(chosen) = chosen.filter(|chosen| options.iter().all(|(value, _)| value != chosen)) {
        options.push((chosen.to_owned(), chosen.to_owned()));
    }
    html! {
        select #{ "filter-" (name) } name=(name) aria-label=(any) {
            option value="" { (any) }
            @for (value, label) in options {
                option value=(value) selected[chosen == Some(&value)] { (line(&label, 60)) }
            }
        }
    }
}

pub fn source_choice(visit: &Visit, name: &str) -> Markup {
    let sources = visit.view.sources().filter(|(_, source)| !source.told.archived).take(SOURCE_CHOICES);
    let mut sources: Vec<_> = sources.map(|(_, source)| (source.name.to_string(), source.name.to_string())).collect();
    sources.sort_unstable();
    choice(visit, name, "Any source", sources)
}

pub fn moment_field(visit: &Visit, name: &str, label: &str) -> Markup {
    let value = visit.moment(name).map(|time| visit.clock(time, "%FT%T"));
    html! { label { (label) " " input #{ "filter-" (name) } type="datetime-local" step="1" name=(name) value=[value]; } }
}

/// A link that swaps the view in place, or its words alone if there is nowhere to go.
pub fn step(words: &str, to: Option<Address>) -> Markup {
    html! { a.button href=[&to] aria-disabled=[to.is_none().then_some("true")] data-stay { (words) } }
}

/// Pages through a list by `offset`.
pub fn pager(here: &Address, offset: usize, size: usize, total: u64) -> Markup {
    let end = offset.saturating_add(size).min(total as usize);
    let at = |offset: usize| here.with("offset", if offset > 0 { offset.to_string() } else { String::new() });
    html! {
        nav.pager aria-label="Pages" {
            span.dim { @if offset < end { (number(offset as u64 + 1)) "–" (number(end as u64)) " of " } (number(total)) }
            (step("Previous", (offset > 0).then(|| at(offset.min(end).saturating_sub(size)))))
            (step("Next", (end < total as usize).then(|| at(end))))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_plain_web_address_becomes_a_link() {
        assert!(outside_link("https://chat.example/t/1").0.starts_with("<a href=\"https://chat.example/t/1\""));
        for text in
            ["javascript:void(0)", " JavaScript:0", "data:text/html,x", "/forget", "https://a.example@b.example"]
        {
            assert!(outside_link(text).0.starts_with("<code>"), "{text}");
        }
    }

    #[test]
    fn a_line_is_cut_between_characters_and_cannot_turn_the_text_around() {
        assert_eq!(line("a\nb\u{202e}", 100), "a b\\u{202e}");
        assert_eq!(line("点呼", 4), "点…");
    }

    #[test]
    fn digits_are_grouped() {
        assert_eq!([0, 999, 1000, 1_234_567].map(number), ["0", "999", "1,000", "1,234,567"]);
    }
}
