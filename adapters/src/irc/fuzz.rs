//! The way in for fuzz tests.

use base64::{Engine, prelude::BASE64_STANDARD};
use tenko_schemas::{Event, Seconds, Time};

use super::{
    mesh::{Heard, Listing, Memory, Mesh},
    resident::Terms,
    wire::{self, Line},
};

/// Reads each text as a line from a server, and as the payload of an `EVENT`.
pub fn read<'a>(texts: impl Iterator<Item = &'a str>, now: Time) -> Vec<Event<'static>> {
    let mut mesh = Mesh::new(1, Terms { every: Seconds(30.0), silent_after: Seconds(90.0) }, Memory::default());
    mesh.hear(0, Heard::Connected("alpha".into()), now);
    for (text, second) in texts.zip(0..) {
        let (params, now) = (Line::parse(text).params, Time(now.0 + second * 1000));
        if let Ok(row) = wire::listed(params) {
            mesh.hear(0, Heard::Listed(Listing { rows: vec![row], pushed: [].into(), is_whole: true }), now);
        }
        if let Ok(push) = wire::pushed(params).or_else(|_| wire::pushed(&format!(":{}", BASE64_STANDARD.encode(text))))
        {
            mesh.hear(0, Heard::Pushed(push), now);
        }
        for nick in mesh.questions(0, now).nicks {
            mesh.hear(0, Heard::Whois { nick, is_present: text.len() % 8 != 0 }, now);
        }
        mesh.settle(now);
    }
    mesh.out.events
}
