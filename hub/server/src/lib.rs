//! The hub: the log client and the HTTP API.
