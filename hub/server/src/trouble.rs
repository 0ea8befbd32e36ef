/// Keeps a fault that lasts from filling the hub's own log.
#[derive(Default)]
pub struct Trouble(Option<String>);

impl Trouble {
    /// Takes the outcome of a try, and gives its cause if that differs from the last one's.
    pub fn news(&mut self, cause: Option<&anyhow::Error>) -> Option<&str> {
        let before = std::mem::replace(&mut self.0, cause.map(|cause| format!("{cause:#}")));
        self.0.as_deref().filter(|_| self.0 != before)
    }
}
