//! The fold in virtual time.

mod archive;
mod operator;
mod policy;
mod scenarios;
mod sim;
mod spending;
mod statuses;
mod watching;
