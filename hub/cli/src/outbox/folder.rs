//! The outbox on disk: one file a call, named `<order>-<unique>-<bytes>`. Each line is `<Unix ms> <event>`.

use std::{
    collections::HashSet,
    fs::{self, File},
    io::{self, ErrorKind, Write},
    path::{Path, PathBuf},
};

use tenko_adapters::machine;
use tenko_schemas::{Event, Kind, Seconds, Time};

/// Another format gets another folder, so that two versions of Tenko never misread each other.
const VERSION: &str = "v1";
const PARCELS: usize = 2000;
const BYTES: usize = 16 << 20;
/// How many parcels are thinned at once, which has to fit in the time of a hook call.
const THINNED: usize = 100;

#[derive(Clone)]
pub struct Folder(PathBuf);

/// The events of one call.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Parcel {
    order: u64,
    path: PathBuf,
    bytes: usize,
}

impl Folder {
    pub fn new(data: &Path, address: &str) -> Self {
        let name: String = url::form_urlencoded::byte_serialize(address.as_bytes()).collect();
        Self(data.join("outbox").join(VERSION).join(name))
    }

    pub fn keep(&self, events: &[Event], now: Time) -> io::Result<()> {
        machine::make_private_folder(&self.0)?;
        let mut lines = Vec::new();
        for event in events {
            write!(lines, "{} ", now.0 - event.age.map_or(0, Seconds::millis))?;
            serde_json::to_writer(&mut lines, event)?;
            lines.push(b'\n');
        }
        // A count, because a clock can be set back.
        let waiting = self.parcels()?;
        self.write(waiting.last().map_or(0, |last| last.order + 1), &lines)?;
        if is_full(&waiting)
            && let Some(_turn) = self.try_lock()?
        {
            self.thin()?;
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        fs::read_dir(&self.0).into_iter().flatten().flatten().all(|entry| Parcel::at(entry.path()).is_none())
    }

    /// The oldest parcels that fit in `bytes`, and at least one if there is any.
    pub fn oldest(&self, bytes: usize) -> io::Result<Vec<Parcel>> {
        let mut taken = 0;
        let fits = |parcel: &Parcel| {
            taken += parcel.bytes;
            taken <= bytes || taken == parcel.bytes
        };
        Ok(self.parcels()?.into_iter().take_while(fits).collect())
    }

    /// The right to send and remove parcels, until it is dropped or the process ends.
    pub fn try_lock(&self) -> io::Result<Option<File>> {
        machine::try_lock(File::open(&self.0)?)
    }

    fn parcels(&self) -> io::Result<Vec<Parcel>> {
        let mut parcels: Vec<_> = fs::read_dir(&self.0)?.flatten().filter_map(|it| Parcel::at(it.path())).collect();
        parcels.sort_unstable();
        Ok(parcels)
    }

    fn write(&self, order: u64, lines: &[u8]) -> io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(&self.0)?;
        file.write_all(lines)?;
        let path = self.0.join(format!("{order}-{}.{:x}-{}", std::process::id(), fastrand::u32(..), lines.len()));
        file.persist(path)?;
        Ok(())
    }

    /// Of the oldest parcels, keeps only each agent's last status: to lose that one could leave a false hang.
    fn thin(&self) -> io::Result<()> {
        let mut parcels = self.parcels()?;
        parcels.truncate(THINNED);
        let Some(first) = parcels.first() else { return Ok(()) };
        // A parcel that a power cut has damaged may lack its last line end.
        let text = parcels.iter().map(|parcel| fs::read(&parcel.path)).collect::<io::Result<Vec<_>>>()?.join(&b'\n');
        let (mut seen, mut bytes) = (HashSet::new(), 0);
        let is_last_status = |line: &&[u8]| {
            let Some((_, event)) = read_line(line) else { return false };
            let is_last = event.kind() == Kind::Status && seen.insert(format!("{:?}", (event.source, event.agent)));
            bytes += if is_last { line.len() } else { 0 };
            is_last && bytes <= BYTES / 32
        };
        let mut kept: Vec<&[u8]> = text.split_inclusive(|byte| *byte == b'\n').rev().filter(is_last_status).collect();
        kept.reverse();
        self.write(first.order, &kept.concat())?;
        parcels.iter().try_for_each(Parcel::remove)
    }
}

fn is_full(parcels: &[Parcel]) -> bool {
    parcels.len() >= PARCELS || parcels.iter().map(|parcel| parcel.bytes).sum::<usize>() >= BYTES
}

/// `None` for a line that a power cut has damaged.
fn read_line(line: &[u8]) -> Option<(Time, Event<'_>)> {
    let (time, json) = str::from_utf8(line).ok()?.trim_end().split_once(' ')?;
    Some((Time(time.parse().ok()?), Event::parse(json.as_bytes()).ok()?))
}

impl Parcel {
    fn at(path: PathBuf) -> Option<Self> {
        let (order, rest) = path.file_name()?.to_str()?.split_once('-')?;
        Some(Self { order: order.parse().ok()?, bytes: rest.split_once('-')?.1.parse().ok()?, path })
    }

    /// Appends its events as JSON Lines, each with the age that it has at `now`.
    pub fn write_aged(&self, now: Time, to: &mut Vec<u8>) -> io::Result<()> {
        for (time, event) in fs::read(&self.path)?.split(|byte| *byte == b'\n').filter_map(read_line) {
            let age = Some(now.0.saturating_sub(time.0)).filter(|age| *age > 0).map(Seconds::from_millis);
            serde_json::to_writer(&mut *to, &Event { age, ..event })?;
            to.push(b'\n');
        }
        Ok(())
    }

    pub fn remove(&self) -> io::Result<()> {
        fs::remove_file(&self.path)
            .or_else(|cause| if cause.kind() == ErrorKind::NotFound { Ok(()) } else { Err(cause) })
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use serde_json::Value;
    use tenko_schemas::State;

    use super::*;

    fn status(agent: &'static str, state: State) -> Event<'static> {
        Event { source: "test".into(), ..Event::status(agent, state) }
    }

    fn waiting(folder: &Folder, now: Time) -> Vec<Value> {
        let mut body = Vec::new();
        folder.parcels().unwrap().iter().for_each(|parcel| parcel.write_aged(now, &mut body).unwrap());
        tenko_harness::json_lines(str::from_utf8(&body).unwrap())
    }

    #[test]
    fn events_grow_older_in_private_and_keep_their_order_when_the_clock_is_set_back() {
        let data = tempfile::tempdir().unwrap();
        let folder = Folder::new(data.path(), "http://127.0.0.1:9");
        folder.keep(&[Event { age: Some(Seconds(2.0)), ..status("a", State::Working) }], Time(50_000)).unwrap();
        folder.keep(&[status("a", State::Idle)], Time(40_000)).unwrap();
        fs::write(folder.0.join("2-1-9"), b"60000 {\"sou\0\0").unwrap();
        let ages: Vec<_> = waiting(&folder, Time(60_000)).iter().map(|event| event["age"].clone()).collect();
        assert_eq!(ages, [12, 20]);
        let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
        assert_eq!((mode(&folder.0), mode(&folder.parcels().unwrap()[0].path)), (0o700, 0o600));
    }

    #[test]
    fn it_is_thinned_once_it_holds_its_bytes_and_a_damaged_parcel_spoils_no_other() {
        for (bytes, is_thinned) in [(BYTES - 1, false), (BYTES, true)] {
            let data = tempfile::tempdir().unwrap();
            let folder = Folder::new(data.path(), "http://127.0.0.1:9");
            machine::make_private_folder(&folder.0).unwrap();
            folder.write(0, &vec![b'x'; bytes]).unwrap();
            folder.keep(&[status("a", State::Done)], Time(0)).unwrap();
            assert_eq!(folder.parcels().unwrap().iter().all(|parcel| parcel.bytes < bytes), is_thinned);
            assert_eq!(waiting(&folder, Time(0))[0]["state"], "done");
        }
    }

    #[test]
    fn a_full_outbox_still_holds_each_agents_last_status() {
        let data = tempfile::tempdir().unwrap();
        let folder = Folder::new(data.path(), "http://127.0.0.1:9");
        folder.keep(&[status("quiet", State::Working), status("quiet", State::Idle)], Time(0)).unwrap();
        let line = format!("0 {}\n", serde_json::to_string(&status("busy", State::Working)).unwrap());
        for order in 1..PARCELS {
            folder.write(order as u64, line.as_bytes()).unwrap();
        }
        folder.keep(&[status("busy", State::Done)], Time(0)).unwrap();
        assert!(folder.parcels().unwrap().len() < PARCELS);
        let events = waiting(&folder, Time(0));
        assert_eq!((&events[0]["agent"], &events[0]["state"]), (&"quiet".into(), &"idle".into()));
        assert_eq!(events.last().unwrap()["state"], "done");
    }
}
