//! Output for people and for pipes.

pub mod progress;
mod table;

use std::{
    fmt,
    io::{self, BufWriter, IsTerminal, Write},
    process::ExitCode,
    sync::LazyLock,
};

use clap::builder::styling::{AnsiColor, Style};
use serde::Serialize;
use tenko_schemas::{Health, Time, printable, shown, spoken_duration};

pub use table::{Column, Table};
pub use tenko_schemas::{count, dollars};

static COLOURED: LazyLock<bool> = LazyLock::new(|| takes_colour(&io::stdout()));

pub fn takes_colour(stream: &impl IsTerminal) -> bool {
    let variable = |name| std::env::var_os(name).unwrap_or_default();
    stream.is_terminal() && variable("NO_COLOR").is_empty() && variable("TERM") != "dumb"
}

/// The terminal's width. A pipe has none, and gets whole lines.
pub fn width() -> Option<usize> {
    terminal_size::terminal_size_of(io::stdout()).map(|(width, _)| width.0.into())
}

/// Buffered standard output: flush it. When its reader has gone, as `head` does, the program ends with success.
pub fn stdout() -> impl Write {
    struct UntilClosed(io::Stdout);

    fn unless_closed<T>(outcome: io::Result<T>) -> io::Result<T> {
        match outcome {
            Err(cause) if cause.kind() == io::ErrorKind::BrokenPipe => std::process::exit(0),
            outcome => outcome,
        }
    }

    impl Write for UntilClosed {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            unless_closed(self.0.write(bytes))
        }

        fn flush(&mut self) -> io::Result<()> {
            unless_closed(self.0.flush())
        }
    }

    BufWriter::with_capacity(64 * 1024, UntilClosed(io::stdout()))
}

/// One line for the person, on standard error.
pub fn note(message: impl fmt::Display) {
    let message = message.to_string();
    let line = message.lines().map(str::trim).collect::<Vec<_>>().join(" ");
    // With standard error closed there is nobody to tell.
    let _ = io::stderr().write_all(format!("tenko: {}\n", printable(&line)).as_bytes());
}

/// Says what a command did: `answer` as JSON, or else `words`.
pub fn report(json: bool, answer: &impl Serialize, words: impl fmt::Display) -> anyhow::Result<ExitCode> {
    if json {
        print_json(answer)?;
    } else {
        let mut out = stdout();
        writeln!(out, "{}", Styled::new(words.to_string()))?;
        out.flush()?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Prints `value` as one line of JSON.
pub fn print_json(value: &impl Serialize) -> anyhow::Result<()> {
    let mut out = stdout();
    serde_json::to_writer(&mut out, value)?;
    writeln!(out)?;
    Ok(out.flush()?)
}

/// Text that cannot steer a terminal, with the style that it has on one.
#[derive(Clone, Default)]
pub struct Styled {
    text: String,
    style: Style,
}

impl Styled {
    pub fn new(text: impl AsRef<str>) -> Self {
        Self { text: printable(text.as_ref()).into_owned(), style: Style::new() }
    }

    pub fn bold(self) -> Self {
        Self { style: self.style.bold(), ..self }
    }

    pub fn dim(self) -> Self {
        Self { style: self.style.dimmed(), ..self }
    }

    /// Says so if an operator has acknowledged or silenced what it stands for.
    pub fn muted(self, acknowledged: bool, silenced: bool) -> Self {
        let word = match (acknowledged, silenced) {
            (true, _) => "acked",
            (_, true) => "silenced",
            _ => return self,
        };
        Self { text: format!("{} ({word})", self.text), ..self }
    }

    /// The per cent used of a budget. It reads 100 only once all is spent.
    pub fn budget(used: f64) -> Self {
        let text = Self::new(format!("{:.0}%", used.floor()));
        match shown::warning_at(used) {
            Some(health) => text.like(health),
            None => text,
        }
    }

    /// In the colour of `health`.
    pub fn like(self, health: Health) -> Self {
        let style = match health {
            Health::Ok => AnsiColor::Green.on_default(),
            Health::Late => AnsiColor::Yellow.on_default(),
            Health::Unknown => Style::new().dimmed(),
            Health::Blocked | Health::Finding => AnsiColor::Magenta.on_default().bold(),
            Health::Failed | Health::Hung | Health::Lost | Health::Stalled | Health::Down => {
                AnsiColor::Red.on_default().bold()
            }
        };
        Self { style, ..self }
    }
}

impl From<Health> for Styled {
    fn from(health: Health) -> Self {
        Self::new(health.as_str()).like(health)
    }
}

impl From<&str> for Styled {
    fn from(text: &str) -> Self {
        Self::new(text)
    }
}

impl From<String> for Styled {
    fn from(text: String) -> Self {
        Self::new(text)
    }
}

impl<T: Into<Self>> From<Option<T>> for Styled {
    fn from(text: Option<T>) -> Self {
        text.map(Into::into).unwrap_or_default()
    }
}

impl fmt::Display for Styled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let style = if *COLOURED { self.style } else { Style::new() };
        write!(f, "{style}")?;
        f.pad(&self.text)?;
        write!(f, "{style:#}")
    }
}

/// How long ago `time` was, such as `3 min`.
pub fn age(time: Time) -> String {
    age_at(time, Time::now())
}

pub fn age_at(time: Time, now: Time) -> String {
    spoken_duration(now.0.saturating_sub(time.0))
}

/// Reads a flag that takes a moment, in the user's zone.
pub fn typed_time(typed: &str) -> Result<Time, String> {
    Time::parse_typed(typed, Time::now(), &jiff::tz::TimeZone::system())
}

/// `time` in the user's zone, to the second.
pub fn local_time(time: Time) -> String {
    time.timestamp().to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%F %T").to_string()
}
