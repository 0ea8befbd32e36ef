//! Finding runs.

use redb::ReadableTable;
use schemars::JsonSchema;
use serde::Deserialize;
use tenko_schemas::{
    clip,
    runs::{Run, Runs},
};

use super::tables::*;
use crate::{Error, History, Limit, List, Result};

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct RunQuery {
    /// Sources, with commas between them.
    pub source: List<String>,
    /// One subject, exactly.
    pub subject: Option<String>,
    /// Statuses, with commas between them.
    pub status: List<String>,
    /// Only the runs that are under way, or only the others.
    pub open: Option<bool>,
    /// Text to find, in any letter case, in the run's id or subject.
    pub q: Option<String>,
    pub limit: Limit,
    /// The `next` of the page before.
    pub cursor: Option<String>,
}

impl History {
    /// The latest start first.
    pub fn runs(&self, query: &RunQuery) -> Result<Runs> {
        let end = query.cursor.as_deref().map_or(Ok((i64::MAX, u64::MAX)), read_cursor)?;
        let (by_start, by_subject) = (self.transaction.open_table(BY_START)?, self.transaction.open_table(BY_SUBJECT)?);
        let numbers: Box<dyn Iterator<Item = redb::Result<u64>>> = match query.subject.as_deref() {
            Some(subject) => {
                let rows = by_subject.range((subject, i64::MIN, 0)..(subject, end.0, end.1))?;
                Box::new(rows.rev().map(|row| Ok(row?.0.value().2)))
            }
            None => Box::new(by_start.range(..end)?.rev().map(|row| Ok(row?.0.value().1))),
        };
        let records = self.transaction.open_table(RECORDS)?;
        let search = query.q.as_deref().map(|text| text.trim().to_lowercase());
        let (mut runs, mut last) = (Vec::new(), end);
        for number in numbers {
            let number = number?;
            let run = Run::from(Record::read(&records, number)?);
            let is_found = |text: &str| [&run.run, &run.subject].iter().any(|it| it.to_lowercase().contains(text));
            if query.source.takes(|wanted| *wanted == run.source)
                && query.status.takes(|wanted| wanted.eq_ignore_ascii_case(&run.status))
                && query.open.is_none_or(|wanted| wanted == run.open)
                && search.as_deref().is_none_or(is_found)
            {
                if runs.len() == query.limit.0 {
                    return Ok(Runs { runs, next: Some(format!("{}_{}", last.0, last.1)) });
                }
                last = (run.started_at.0, number);
                runs.push(run);
            }
        }
        Ok(Runs { runs, next: None })
    }

    /// A run's work on each of its subjects.
    pub fn run_subjects(&self, source: &str, run: &str) -> Result<Vec<Run>> {
        let records = self.transaction.open_table(RECORDS)?;
        let subjects = subjects_of(&self.transaction.open_table(BY_NAME)?, source, run)?;
        subjects.into_iter().map(|(_, number)| Ok(Record::read(&records, number)?.into())).collect()
    }

    /// `subject` may be left out if the run has only one.
    pub fn run(&self, source: &str, run: &str, subject: Option<&str>) -> Result<Option<Run>> {
        Ok(self.numbered_run(source, run, subject)?.map(|(_, run)| run))
    }

    pub(super) fn numbered_run(&self, source: &str, run: &str, subject: Option<&str>) -> Result<Option<(u64, Run)>> {
        let mut subjects = subjects_of(&self.transaction.open_table(BY_NAME)?, source, run)?;
        subjects.retain(|(name, _)| subject.is_none_or(|wanted| wanted == name));
        match subjects[..] {
            [] => Ok(None),
            [(_, number)] => Ok(Some((number, Record::read(&self.transaction.open_table(RECORDS)?, number)?.into()))),
            _ => {
                let names: Vec<_> = subjects.iter().take(20).map(|(name, _)| name).collect();
                Err(Error::Query(format!(
                    "the run has {} subjects; pick one with `subject`: {names:?}",
                    subjects.len()
                )))
            }
        }
    }
}

fn read_cursor(cursor: &str) -> Result<(i64, u64)> {
    let read = cursor.split_once('_').and_then(|(start, number)| start.parse().ok().zip(number.parse().ok()));
    read.ok_or_else(|| Error::Query(format!("`cursor` {:?} is not the `next` of a page of runs", clip(cursor, 64))))
}
