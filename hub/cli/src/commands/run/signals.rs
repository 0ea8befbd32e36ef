//! Passes signals on to the command, and its way of ending on to our caller.
//!
//! The command stays in our process group, so the terminal's keys and the shell's job control reach it directly.

use std::{
    io,
    os::unix::process::ExitStatusExt,
    process::{Child, ExitCode, ExitStatus},
    sync::{Arc, atomic::AtomicBool},
};

use nix::{
    sys::{
        resource::{Resource, setrlimit},
        signal::{Signal, kill, raise},
    },
    unistd::Pid,
};
use signal_hook::{
    consts::*,
    iterator::{SignalsInfo, exfiltrator::WithOrigin},
    low_level::{emulate_default_handler, siginfo::Cause},
};

use super::output::Screen;

pub type Signals = SignalsInfo<WithOrigin>;

pub fn catch() -> io::Result<Signals> {
    Signals::new([SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH, SIGCHLD])
}

/// The thread that signals the command also collects it, so no signal can go to a process that reused its id.
pub fn forward_until_exit(mut signals: Signals, mut child: Child, screens: &[Screen]) -> io::Result<ExitStatus> {
    let exit = loop {
        if let Some(exit) = child.try_wait()? {
            break exit;
        }
        for origin in signals.wait() {
            let came_from_the_terminal = origin.cause == Cause::Kernel;
            let is_for_the_command = match origin.signal {
                SIGCHLD => false,
                // The command has these already, and to many programs a second Ctrl-C means "at once".
                SIGINT | SIGQUIT => !came_from_the_terminal,
                SIGWINCH => {
                    screens.iter().for_each(Screen::resize);
                    !came_from_the_terminal || !screens.is_empty()
                }
                _ => true,
            };
            if is_for_the_command {
                // This fails for a command that took another user's id, which is then not ours to signal.
                let _ = kill(Pid::from_raw(child.id().cast_signed()), Signal::try_from(origin.signal)?);
            }
        }
    };
    // What is left is our own work, which a reader that has stopped reading could hold up for ever.
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register_conditional_default(signal, Arc::new(AtomicBool::new(true)))?;
    }
    Ok(exit)
}

/// Dies of the signal that the command died of, because shells stop a script on that and not on a status of 130.
pub fn exit_like(exit: ExitStatus) -> ExitCode {
    let Some(signal) = exit.signal() else { return ExitCode::from(exit.code().unwrap_or(1) as u8) };
    // Our own core dump would overwrite the command's.
    let _ = setrlimit(Resource::RLIMIT_CORE, 0, 0);
    let _ =
        if signal == SIGKILL { raise(Signal::SIGKILL).map_err(Into::into) } else { emulate_default_handler(signal) };
    ExitCode::from(128 + signal as u8)
}
