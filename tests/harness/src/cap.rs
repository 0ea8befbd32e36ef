//! A cap on memory that the kernel enforces, and that needs no root.

use std::{os::unix::process::CommandExt, process::Command};

use nix::sys::resource::{Resource, setrlimit};

/// An allocation past `mib` of heap and thread stacks fails, which ends a Rust program. Each child gets the same cap.
pub fn capped(mut command: Command, mib: u64) -> Command {
    // The limit counts what is writable, used or not, and mimalloc would make a whole GiB so at its start.
    command.env("MIMALLOC_ARENA_EAGER_COMMIT", "0");
    // It counts whole stacks too, so their number must not follow the machine's cores.
    command.env("TOKIO_WORKER_THREADS", "4").env("GOMAXPROCS", "4");
    let set = move || {
        setrlimit(Resource::RLIMIT_CORE, 0, 0)?;
        Ok(setrlimit(Resource::RLIMIT_DATA, mib << 20, mib << 20)?)
    };
    #[allow(unsafe_code)]
    // SAFETY: between fork and exec the closure makes two system calls, and neither allocates nor locks.
    unsafe {
        command.pre_exec(set);
    }
    command
}
