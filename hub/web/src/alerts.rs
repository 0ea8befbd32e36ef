//! Who gets told, and what is kept quiet.

use maud::{Markup, html};
use tenko_schemas::{Health, api};
use tenko_server::http::ApiError;

use crate::{
    actions,
    layout::Page,
    parts::{self, ROW_BYTES, line, number},
    visit::Visit,
};

pub fn page(visit: &Visit) -> Result<Page, ApiError> {
    let (receivers, silences) = (visit.hub.settings.receivers.get(), visit.view.describe_silences().silences);
    let body = html! {
        div.heading { h1 { "Alerts" } }
        section #receivers .card {
            header { h2 { "Receivers" } }
            @if receivers.is_empty() {
                p.blank {
                    "Nobody is told when this page is closed. Add a " code { "[[notify]]" }
                    " table to the config for a webhook, Slack, ntfy or Alertmanager."
                }
            }
            @for it in &receivers { (receiver(visit, it)) }
        }
        section #silences .card {
            header { h2 { "Silences" } span.dim { "What they match notifies nobody until they end" } }
            @if silences.is_empty() { p.blank { "No silence is in force." } }
            @for it in &silences { (silence(visit, it)) }
            @if visit.may_act {
                form #new-silence .fields method="post" action=(actions::target(visit, "/silence")) {
                    label { "Source" input name="source" placeholder="any"; }
                    label { "Role" input name="role" placeholder="any"; }
                    label { "Agent" input name="agent" placeholder="any, or ci-*"; }
                    (actions::silence_fields())
                }
            }
        }
    };
    Ok(Page { title: "Alerts".into(), body })
}

fn receiver(visit: &Visit, it: &api::Receiver) -> Markup {
    html! {
        div.item #(parts::key("receiver", "", &it.name)) {
            @match (it.failing_since, it.last_success) {
                (Some(_), _) => (parts::badge(Health::Failed, "failing")),
                (_, Some(_)) => (parts::health(Health::Ok)),
                _ => (parts::badge(Health::Unknown, "untried")),
            }
            div.who { b { (it.name) } span.dim { (it.kind) } }
            div.why {
                @if let Some((since, error)) = it.failing_since.zip(it.error.as_ref()) {
                    p.error { "For " (parts::span(since, visit.now)) ": " (line(error, ROW_BYTES)) }
                }
                p.dim {
                    (number(it.delivered)) " delivered"
                    @if let Some(time) = it.last_success { ", the last " (parts::ago(visit, time)) }
                    @if it.waiting > 0 { " · " (parts::several(it.waiting, "alert")) " waiting" }
                    @if it.failures > 0 { " · " (parts::several(it.failures, "failed attempt")) }
                    @if it.dropped > 0 { " · " (number(it.dropped)) " given up" }
                }
            }
        }
    }
}

fn silence(visit: &Visit, api::ActiveSilence { silence, until }: &api::ActiveSilence) -> Markup {
    let selector = &silence.selector;
    let patterns = [("source", &selector.source), ("role", &selector.role), ("agent", &selector.agent)];
    html! {
        div.item #{ "silence." (silence.id) } {
            span { "for " (parts::timed(visit, *until, parts::span(visit.now, *until) )) }
            div.who {
                @if patterns.iter().all(|(_, pattern)| pattern.is_none()) { b { "Everything" } }
                @for (part, pattern) in patterns {
                    @if let Some(pattern) = pattern { span { (part) " " code { (line(pattern, ROW_BYTES)) } } }
                }
            }
            div.why { p { (line(&silence.note, ROW_BYTES)) } }
            @if visit.may_act {
                form.actions method="post" action=(actions::target(visit, "/end-silence")) {
                    button name="id" value=(silence.id) data-row { "End" }
                }
            }
        }
    }
}
