//! The rules that turn the log into verdicts, with no I/O and no clock.
