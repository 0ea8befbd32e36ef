//! Turns changes into notifications.
