//! The private server's config file.

use std::net::SocketAddr;

use super::program::Version;

/// By default the server allows itself a share of the disk that is free at its start. That suits a new store, whose
/// streams then get caps that fit. An old one must open even if its caps no longer do.
const STORE_BYTES: u64 = 1 << 50;

/// What clients must present.
pub enum Credentials {
    User { user: String, password: String },
    Token(String),
}

impl Credentials {
    pub(super) fn is_empty(&self) -> bool {
        match self {
            Self::User { user, password } => user.is_empty() || password.is_empty(),
            Self::Token(token) => token.is_empty(),
        }
    }
}

pub(super) fn text(address: SocketAddr, credentials: Option<&Credentials>, version: Version, is_new: bool) -> String {
    let room = if is_new { String::new() } else { format!("max_file_store: {STORE_BYTES}") };
    // An acknowledgement is no fsync, and the default interval is two minutes. 2.9 refuses the key.
    let sync = if version >= (2, 10) { "sync_interval: \"1s\"" } else { "" };
    let authorization = match credentials {
        Some(Credentials::User { user, password }) => {
            format!("authorization {{ user: {}, password: {} }}\n", quoted(user), quoted(password))
        }
        Some(Credentials::Token(token)) => format!("authorization {{ token: {} }}\n", quoted(token)),
        None => String::new(),
    };
    format!("listen: \"{address}\"\nlogtime: false\njetstream {{\n{room}\n{sync}\n}}\n{authorization}")
}

/// Every byte is escaped, so none can be taken for syntax.
fn quoted(text: &str) -> String {
    format!("\"{}\"", text.bytes().map(|byte| format!("\\x{byte:02x}")).collect::<String>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_servers_that_know_the_sync_interval_get_one() {
        let syncs = |version| text(([127, 0, 0, 1], 1).into(), None, version, true).contains("sync_interval");
        assert_eq!([(2, 9), (2, 10), (3, 0)].map(syncs), [false, true, true]);
    }
}
