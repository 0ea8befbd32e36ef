//! The stylesheet, scripts and icons, built into the binary.

use std::sync::LazyLock;

use axum::{
    extract::Path,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use xxhash_rust::xxh3::xxh3_64_with_seed;

const STYLES: &str = concat!(
    include_str!("../assets/base.css"),
    include_str!("../assets/health.css"),
    include_str!("../assets/parts.css"),
    include_str!("../assets/rows.css"),
    include_str!("../assets/views.css"),
    include_str!("../assets/charts.css"),
    include_str!("../assets/narrow.css"),
);

const FILES: &[(&str, &str, &str)] = &[
    ("page.css", "text/css; charset=utf-8", STYLES),
    ("page.js", "text/javascript", include_str!("../assets/page.js")),
    ("live.js", "text/javascript", include_str!("../assets/live.js")),
    ("morph.js", "text/javascript", include_str!("../assets/morph.js")),
    ("calm.svg", "image/svg+xml", include_str!("../assets/calm.svg")),
    ("alarm.svg", "image/svg+xml", include_str!("../assets/alarm.svg")),
];

/// In every file's path, so that browsers may keep them for good, and an open page notices an upgrade.
static VERSION: LazyLock<String> = LazyLock::new(|| {
    format!("{:x}", FILES.iter().fold(0, |hash, (.., text)| xxh3_64_with_seed(text.as_bytes(), hash)))
});

pub fn path(name: &str) -> String {
    format!("/static/{}/{name}", *VERSION)
}

pub async fn file(Path((version, wanted)): Path<(String, String)>) -> Response {
    let Some((_, kind, text)) = FILES.iter().find(|(name, ..)| *name == wanted && version == *VERSION) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    ([(header::CONTENT_TYPE, *kind), (header::CACHE_CONTROL, "max-age=31536000, immutable")], *text).into_response()
}
