//! Trading a token for a session. The token travels once, in a form's body.

use axum::{
    Form,
    http::{StatusCode, header},
    response::{Html, IntoResponse, Redirect, Response},
};
use maud::html;
use serde::Deserialize;
use tenko_server::http::{Right, SIGN_IN, session};

use crate::{address, assets, layout, visit::Visit};

#[derive(Deserialize)]
pub struct Given {
    token: String,
}

pub async fn ask(visit: Visit) -> Response {
    match visit.access.right(&visit.headers) {
        Ok(Right::All | Right::Read) => onward(&visit).into_response(),
        _ => form(&visit, None).into_response(),
    }
}

pub async fn answer(visit: Visit, Form(given): Form<Given>) -> Response {
    match visit.access.sign_in(&given.token, &visit.headers) {
        Ok(cookie) => ([(header::SET_COOKIE, cookie)], onward(&visit)).into_response(),
        Err(problem) => (StatusCode::UNAUTHORIZED, form(&visit, Some(problem))).into_response(),
    }
}

pub async fn leave(visit: Visit) -> impl IntoResponse {
    ([(header::SET_COOKIE, session::end(&visit.headers))], Redirect::to(SIGN_IN))
}

fn onward(visit: &Visit) -> Redirect {
    Redirect::to(address::local(visit.address.get("next")))
}

fn form(visit: &Visit, problem: Option<&str>) -> Html<String> {
    let body = html! {
        main.door {
            form.card method="post" action=(visit.address) {
                h1.brand { img src=(assets::path("calm.svg")) alt="" width="28" height="28"; "Tenko" }
                label for="token" { "Token" }
                input #token type="password" name="token" autocomplete="current-password" required autofocus;
                @if let Some(problem) = problem { p #problem .error role="alert" { (problem) } }
                button.primary { "Sign in" }
                p.dim { "The hub's " code { "TENKO_TOKEN" } ", or its read token to look only." }
            }
        }
    };
    layout::document("Sign in", "alarm.svg", None, body)
}
