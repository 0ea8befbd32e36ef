//! The redb projection and its queries.
