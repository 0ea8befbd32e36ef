//! Applying the fold's run events to the tables.

use std::collections::BTreeMap;

use foldhash::HashMap;
use redb::{ReadableTable, Table, WriteTransaction};
use tenko_fold::RunEvent;
use tenko_schemas::{Event, Kind, Outcome, Seconds, State, Time, runs::Section};

use super::{
    stream::{Appender, StreamTables},
    tables::*,
};
use crate::{Error, Result, codec};

/// Also makes the tables that are missing.
pub fn write<'a>(transaction: &WriteTransaction, events: impl Iterator<Item = &'a RunEvent>) -> Result<()> {
    let (mut catalogue, mut streams) = (Catalogue::open(transaction)?, StreamTables::open(transaction)?);
    let mut numbers = HashMap::<_, u64>::default();
    let mut touched = BTreeMap::<u64, Touched>::new();
    for RunEvent { logged, json, .. } in events {
        let event = Event::parse(json).map_err(Error::damaged)?;
        let Some(run) = event.run.clone().filter(|run| !run.is_empty()) else { continue };
        let time = event.at.unwrap_or(Time(logged.0 - event.age.map_or(0, Seconds::millis)));
        let name = (event.source.clone(), run, event.subject.clone().filter(|subject| !subject.is_empty()));
        let number = match numbers.get(&name) {
            Some(number) => *number,
            None => {
                let number = catalogue.number_of(&name.0, &name.1, name.2.as_deref(), &event, time)?;
                numbers.insert(name, number);
                // Naming the subject is the one change that the catalogue makes to a record.
                let record = Record::read(&catalogue.records, number)?;
                if let Some(Touched { record: ours, .. }) = touched.get_mut(&number) {
                    (ours.subject, ours.subject_given) = (record.subject, record.subject_given);
                } else {
                    touched.insert(number, Touched { record, appenders: [None, None] });
                }
                number
            }
        };
        if let Some(run) = touched.get_mut(&number) {
            run.record.heard = *logged;
            run.apply(&mut streams, number, &event, time)?;
        }
    }
    for (number, Touched { mut record, appenders }) in touched {
        for (section, appender) in [Section::Events, Section::Operations].into_iter().zip(appenders) {
            if let Some(appender) = appender {
                record.tally(section, &appender.close(&mut streams)?);
            }
        }
        catalogue.put(number, &record)?;
    }
    Ok(())
}

struct Touched {
    record: Record,
    appenders: [Option<Appender>; 2],
}

impl Touched {
    fn apply(&mut self, tables: &mut StreamTables, number: u64, event: &Event, time: Time) -> Result<()> {
        if !self.record.start_given {
            self.record.started = self.record.started.min(time);
        }
        if event.kind() == Kind::Run {
            self.record.take_word(event, time);
        }
        if event.name.as_ref().is_none_or(|name| name.is_empty()) {
            return Ok(());
        }
        let section = if event.kind() == Kind::Operation { Section::Operations } else { Section::Events };
        let appender = match &mut self.appenders[section as usize] {
            Some(appender) => appender,
            none => none.insert(Appender::open(tables, stream_id(number, section))?),
        };
        appender.append(tables, event, time)
    }
}

impl Record {
    fn take_word(&mut self, event: &Event, time: Time) {
        let is_inferred = event.inferred == Some(true);
        if is_inferred && self.ended.is_some() && !self.end_inferred {
            return;
        }
        if let Some(started) = event.run_started {
            (self.started, self.start_given) = (started, true);
        }
        // A bare word of a run says that it has begun.
        let is_bare = event.name.is_none() && self.status.is_none();
        let Some(state) = event.state.or(is_bare.then_some(State::Working)) else { return };
        let status = event.native.as_deref().unwrap_or(match state {
            State::Done => "completed",
            State::Failed => "failed",
            State::Offline => "interrupted",
            _ => "active",
        });
        (self.status, self.error) = (Some(status.to_owned()), event.error.as_deref().map(str::to_owned));
        (self.ended, self.end_inferred) = (state.is_ended().then_some(time), is_inferred);
    }

    fn tally(&mut self, section: Section, stream: &Stream) {
        let sum =
            |counts: &dyn Fn(&Facet) -> bool| stream.facets.iter().filter(|it| counts(&it.0)).map(|it| it.1).sum();
        let failed = sum(&|it| it.outcome == Outcome::Failed && (section == Section::Operations || !it.repeat));
        self.tallies[section as usize] = (sum(&|_| true), failed, sum(&|it| it.repeat), stream.latest);
    }
}

/// The records, and the ways to find one.
pub struct Catalogue<'t> {
    pub records: Table<'t, u64, Bytes>,
    by_name: Table<'t, Name, u64>,
    by_start: Table<'t, (i64, u64), ()>,
    by_subject: Table<'t, SubjectKey, ()>,
}

impl<'t> Catalogue<'t> {
    pub fn open(transaction: &'t WriteTransaction) -> Result<Self> {
        Ok(Self {
            records: transaction.open_table(RECORDS)?,
            by_name: transaction.open_table(BY_NAME)?,
            by_start: transaction.open_table(BY_START)?,
            by_subject: transaction.open_table(BY_SUBJECT)?,
        })
    }

    /// An event with no subject joins the run's first record. The first subject given names a record that had none.
    fn number_of(&mut self, source: &str, run: &str, subject: Option<&str>, event: &Event, time: Time) -> Result<u64> {
        let exact = subject.map(|subject| self.by_name.get((source, run, subject))).transpose()?.flatten();
        let found = match exact.map(|number| number.value()) {
            None => subjects_of(&self.by_name, source, run)?.into_iter().map(|(_, number)| number).min(),
            exact => exact,
        };
        if let Some(number) = found {
            let record = Record::read(&self.records, number)?;
            match subject {
                Some(subject) if !record.subject_given => {
                    self.put(number, &Record { subject: subject.to_owned(), subject_given: true, ..record })?;
                    return Ok(number);
                }
                Some(subject) if subject != record.subject => {}
                _ => return Ok(number),
            }
        }
        let number = self.records.last()?.map_or(0, |(last, _)| last.value() + 1);
        let record = Record {
            source: source.to_owned(),
            run: run.to_owned(),
            subject: subject.or(event.agent.as_deref()).unwrap_or_default().to_owned(),
            subject_given: subject.is_some(),
            started: time,
            ..Record::default()
        };
        self.put(number, &record)?;
        Ok(number)
    }

    fn put(&mut self, number: u64, record: &Record) -> Result<()> {
        let old = self.records.insert(number, &*codec::encode(record)?)?;
        match old.map(|old| codec::decode::<Record>(old.value())).transpose()? {
            Some(old) if old.started == record.started && old.subject == record.subject => return Ok(()),
            Some(old) => self.unlist(number, &old)?,
            None => {}
        }
        self.by_name.insert((&*record.source, &*record.run, &*record.subject), number)?;
        self.by_start.insert((record.started.0, number), ())?;
        self.by_subject.insert((&*record.subject, record.started.0, number), ())?;
        Ok(())
    }

    pub fn unlist(&mut self, number: u64, record: &Record) -> Result<()> {
        self.by_name.remove((&*record.source, &*record.run, &*record.subject))?;
        self.by_start.remove((record.started.0, number))?;
        self.by_subject.remove((&*record.subject, record.started.0, number))?;
        Ok(())
    }
}
