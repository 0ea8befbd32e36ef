//! What surrounds every view.

use axum::{http::StatusCode, response::Html};
use maud::{DOCTYPE, Markup, html};
use tenko_schemas::printable;
use tenko_server::http::ApiError;

use crate::{assets, parts::number, visit::Visit};

const SECTIONS: [(&str, &str); 4] = [("/", "Fleet"), ("/runs", "Runs"), ("/sources", "Sources"), ("/alerts", "Alerts")];

pub struct Page {
    pub title: String,
    pub body: Markup,
}

pub fn document(title: &str, icon: &str, script: Option<&str>, body: Markup) -> Html<String> {
    let document = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · Tenko" }
                link #icon rel="icon" href=(assets::path(icon));
                link rel="stylesheet" href=(assets::path("page.css"));
                @if let Some(script) = script { script #script type="module" src=(assets::path(script)) {} }
            }
            body { (body) }
        }
    };
    Html(document.into_string())
}

pub fn frame(visit: &Visit, Page { title, body }: Page) -> Html<String> {
    let waiting = visit.needs().total();
    let count = if waiting > 0 { format!("({}) ", number(waiting)) } else { String::new() };
    let stale = if visit.fault.is_some() { "Out of date · " } else { "" };
    let icon = if waiting > 0 || visit.fault.is_some() { "alarm.svg" } else { "calm.svg" };
    let body = html! {
        a.skip href="#main" { "Skip to the content" }
        // The script owns these two, and keeps the rest equal to what the hub sends.
        p #lost .banner role="alert" hidden {}
        p #notice role="alert" hidden {}
        div #page .stale[visit.fault.is_some()] {
            @if let Some(fault) = &visit.fault {
                p #fault .banner role="alert" { b { "This may be out of date: " } (fault) "." }
            }
            (header(visit, waiting))
            main #main tabindex="-1" { (body) }
            footer {
                "Times are in " (visit.zone.iana_name().unwrap_or("UTC")) ". "
                span.keys { kbd { "/" } " searches, " kbd { "j" } " and " kbd { "k" } " move through rows. " }
                a href="/openapi.json" { "API" }
            }
        }
    };
    document(&format!("{stale}{count}{title}"), icon, Some("page.js"), body)
}

fn header(visit: &Visit, waiting: u64) -> Markup {
    let here = visit.address.path.as_str();
    let section = SECTIONS.iter().rfind(|(path, _)| here.starts_with(path)).map(|(path, _)| path);
    html! {
        header #top {
            a.brand href="/" { img src=(assets::path("calm.svg")) alt="" width="20" height="20"; span { "Tenko" } }
            nav aria-label="Views" {
                @for (path, name) in &SECTIONS {
                    a href=(path) aria-current=[(section == Some(path)).then_some("page")] {
                        (name)
                        @if *path == "/" && waiting > 0 { " " span.count { (number(waiting)) } }
                    }
                }
            }
            @if !visit.may_act { span.tag { "read only" } }
            @if visit.past().is_none() { span.pulse { "Live" } }
            @if visit.access.token().is_some() {
                form method="post" action="/sign-out" { button.quiet { "Sign out" } }
            }
        }
    }
}

pub fn problem(visit: &Visit, problem: &ApiError) -> Page {
    let title = match problem.status {
        StatusCode::NOT_FOUND => "Data not found",
        StatusCode::BAD_REQUEST => "That request cannot be read",
        _ => "The hub cannot answer",
    };
    let has_filters = problem.status == StatusCode::BAD_REQUEST && !visit.address.query().is_empty();
    let body = html! {
        section.card.empty {
            h1 { (title) }
            p #problem { (printable(&problem.message)) }
            @if has_filters && visit.address.get("next").is_none() {
                a.button href=(visit.address.path) { "Clear the filters" }
            } @else {
                a.button href="/" { "Go to the fleet" }
            }
        }
    };
    Page { title: title.into(), body }
}
