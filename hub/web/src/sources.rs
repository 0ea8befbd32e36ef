//! Each source's health, and how to connect the first.

use axum::http::header;
use maud::{Markup, html};
use serde::Deserialize;
use tenko_schemas::api;
use tenko_server::http::ApiError;

use crate::{
    actions,
    address::Address,
    layout::Page,
    parts::{self, line, number, several},
    visit::Visit,
};

const PAGE: usize = 100;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Query {
    source: Option<String>,
    offset: usize,
}

pub fn page(visit: &Visit) -> Result<Page, ApiError> {
    let Query { source, offset } = visit.params()?;
    let mut sources = visit.view.describe_sources().sources;
    if sources.is_empty() {
        return Ok(Page { title: "Sources".into(), body: first_steps(visit) });
    }
    sources.retain(|it| source.as_ref().is_none_or(|wanted| *wanted == it.source));
    sources.sort_by_key(|it| !it.attention);
    let down = sources.iter().filter(|it| it.health.needs_attention()).count();
    let body = html! {
        div.heading {
            div {
                h1 { "Sources" }
                p.dim {
                    (several(sources.len() as u64, "source"))
                    @if down > 0 { ", " (number(down as u64)) " down" }
                    @if source.is_some() { " · " a href="/sources" { "Show all" } }
                }
            }
        }
        section #sources .card {
            @if sources.is_empty() { p.blank { "Data not found: there is no such source." } }
            @for it in sources.iter().skip(offset).take(PAGE) { (row(visit, it)) }
            @if sources.len() > PAGE { (parts::pager(&visit.address, offset, PAGE, sources.len() as u64)) }
        }
        details #connect .card { summary { h2 { "Connect another" } } (recipes(visit)) }
    };
    Ok(Page { title: "Sources".into(), body })
}

fn row(visit: &Visit, it: &api::Source) -> Markup {
    html! {
        div.item #{ "source." (it.source) } {
            (parts::health(it.health))
            div.who {
                a.name href=(Address::new("/").with("source", &it.source)) data-row { (it.source) }
                span.dim { (several(it.agents, "agent")) " · " (several(it.events, "event")) }
            }
            div.why {
                p {
                    (line(&it.reason, 1000))
                    @if it.intermittent { " " span.tag { "intermittent" } }
                    (parts::answered(it.acknowledged, it.silenced))
                }
                @if let Some(vouch) = it.last_vouch {
                    p.dim {
                        "Last vouch " (parts::ago(visit, vouch))

                        @if !it.hosts.is_empty() { ", from " (line(&it.hosts.join(", "), parts::ROW_BYTES)) }
                    }
                }
                @if let Some(error) = it.error.as_ref().filter(|error| !it.reason.contains(*error)) {
                    p.error { (line(error, 1000)) }
                }
                @if it.refused > 0 {
                    p.warning {
                        (several(it.refused, "event")) " refused"
                        @if let Some(cause) = &it.last_refusal { ". The last: " (line(cause, 1000)) }
                    }
                }
            }
            div.actions {
                (actions::acknowledge_form(visit, it.incident, it.acknowledged))
                (actions::menus(visit, &it.source, None))
            }
        }
    }
}

pub fn first_steps(visit: &Visit) -> Markup {
    html! {
        div.heading {
            div {
                h1 { "Connect your first agent" }
                p.dim { "The hub is running, and no source reports to it. This page changes as soon as one does." }
            }
        }
        section #connect .card { (recipes(visit)) }
    }
}

fn recipes(visit: &Visit) -> Markup {
    let text = |name: &str| visit.headers.get(name).and_then(|value| value.to_str().ok());
    let scheme = if text("x-forwarded-proto") == Some("https") { "https" } else { "http" };
    let hub = format!("{scheme}://{}", text(header::HOST.as_str()).unwrap_or("127.0.0.1:7420"));
    let bearer = if visit.access.token().is_some() { " -H \"Authorization: Bearer $TENKO_TOKEN\"" } else { "" };
    let event = r#"{"source":"demo","agent":"ada","state":"working","task":"say hello","every":5}"#;
    let recipes = [
        (
            "Try it",
            "This agent promises a report every 5 s and sends no more, so in 15 s it is hung.",
            format!("curl {hub}/v1/events{bearer} \\\n  -d '{event}'"),
        ),
        (
            "Claude Code",
            "Adds hooks and telemetry to its settings.",
            format!("tenko connect claude-code --write --url {hub}"),
        ),
        (
            "Any command",
            "Watches it as an agent until it exits.",
            format!("tenko run --url {hub} --agent nightly -- ./job.sh"),
        ),
        (
            "agentirc, AOP, instar or the board",
            "Add a source to tenko.toml, and start the hub with --config tenko.toml.",
            "[[source]]\nname = \"mesh\"\ntype = \"irc\"\nserver = \"127.0.0.1:6667\"".to_owned(),
        ),
    ];
    html! {
        @for (title, words, command) in recipes {
            div.recipe {
                div { h3 { (title) } p.dim { (words) } }
                pre tabindex="0" { (command) }
                (parts::copy_button(&command))
            }
        }
    }
}
