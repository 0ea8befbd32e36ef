use std::{collections::HashMap, fs, io::Write, ops::Range, path::PathBuf, time::Duration};

use serde::Deserialize;
use tenko_schemas::Time;

use super::*;

#[derive(Debug, PartialEq, Deserialize)]
struct Row {
    n: u64,
    #[serde(default, deserialize_with = "lenient_time")]
    ts: Option<Time>,
}

/// A followed file, with a stand-in for the hub's high-water marks.
struct Followed {
    _folder: tempfile::TempDir,
    path: PathBuf,
    tails: Tails,
    marks: HashMap<String, u64>,
    got: Vec<u64>,
}

impl Followed {
    fn holding(text: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("évén ts.jsonl");
        fs::write(&path, text).unwrap();
        let mut followed = Self { _folder: folder, path, tails: Tails::default(), marks: HashMap::new(), got: vec![] };
        followed.read();
        followed
    }

    fn read(&mut self) -> &[u64] {
        let mut each = |mut line: Line<'_>| {
            let row: Row = parse_json(line.text)?;
            let mark = self.marks.entry(line.cursor.to_owned()).or_default();
            if let Some(position) = line.position(row.ts.unwrap_or_default()).filter(|position| position > mark) {
                *mark = position;
                self.got.push(row.n);
            }
            Ok(())
        };
        while self.tails.read("log", &self.path, &mut each).unwrap().more {}
        &self.got
    }

    fn append(&self, text: &str) {
        fs::File::options().append(true).open(&self.path).unwrap().write_all(text.as_bytes()).unwrap();
    }

    fn replace(&self, text: &str) {
        let scratch = self.path.with_extension("tmp");
        fs::write(&scratch, text).unwrap();
        fs::rename(scratch, &self.path).unwrap();
    }

    fn restart(&mut self) {
        self.tails = serde_json::from_str(&serde_json::to_string(&self.tails).unwrap()).unwrap();
    }
}

fn rows(numbers: Range<u64>) -> String {
    numbers.map(|n| format!("{{\"n\":{n},\"ts\":{}}}\n", 1_800_000_000 + n)).collect()
}

fn undated(numbers: Range<u64>) -> String {
    numbers.map(|n| format!("{{\"n\":{n}}}\n")).collect()
}

fn all(numbers: Range<u64>) -> Vec<u64> {
    numbers.collect()
}

#[test]
fn f1_half_a_line_waits_for_the_rest() {
    let line = "{\"n\":1,\"inner\":{\"é\":\"}\"},\"more\":2}\r\n".as_bytes();
    for cut in 1..line.len() {
        let mut file = Followed::holding(&rows(0..1));
        for part in [&line[..cut], &line[cut..]] {
            fs::File::options().append(true).open(&file.path).unwrap().write_all(part).unwrap();
            file.read();
            file.restart();
        }
        assert_eq!((file.got, file.tails.skipped().next()), (vec![0, 1], None), "cut at {cut}");
    }
}

#[test]
fn f2_a_rewritten_file_loses_and_doubles_nothing() {
    let rewrites = [
        ("all new and shorter", rows(100..103), 103),
        ("all new and longer", rows(100..400), 400),
        ("the same and more", rows(0..103), 103),
        ("its start dropped", rows(50..103), 103),
        ("its last lines dropped", rows(0..97) + &rows(100..103), 103),
        ("most of its lines dropped", rows(0..5) + &rows(100..103), 103),
        ("other line ends", rows(0..103).replace('\n', "\r\n"), 103),
    ];
    for (what, text, end) in rewrites {
        for way in ["in place", "by rename", "made again"] {
            let mut file = Followed::holding(&rows(0..100));
            match way {
                "in place" => fs::write(&file.path, "").unwrap(),
                "made again" => fs::remove_file(&file.path).unwrap(),
                _ => file.replace(&text),
            }
            file.read();
            fs::write(&file.path, &text).unwrap();
            assert_eq!(file.read(), all(0..end), "{what}, {way}");
            file.tails = Tails::default();
            file.append(&rows(end..end + 1));
            assert_eq!(file.read(), all(0..end + 1), "{what}, {way}, then with no checkpoint");
        }
    }
}

#[test]
fn f2_new_lines_need_no_later_time() {
    for text in [undated(5..8), undated(0..2) + &undated(5..8), undated(3..8)] {
        let mut file = Followed::holding(&undated(0..5));
        file.replace(&text);
        assert_eq!(file.read(), all(0..8), "{text}");
    }
}

#[test]
fn f2_lines_written_just_before_a_rename_or_a_delete_arrive() {
    let mut file = Followed::holding(&rows(0..2));
    file.append(&rows(2..4));
    file.replace(&rows(4..6));
    assert_eq!(file.read(), all(0..6));
    file.append(&rows(6..7));
    fs::remove_file(&file.path).unwrap();
    assert_eq!(file.read(), all(0..7));
    assert_eq!(file.tails.held().count(), 0);
}

#[test]
fn f3_an_old_checkpoint_or_none_doubles_nothing() {
    for rows in [rows, undated] {
        let mut file = Followed::holding(&rows(0..10));
        let old = serde_json::to_string(&file.tails).unwrap();
        file.append(&rows(10..20));
        file.read();
        file.tails = serde_json::from_str(&old).unwrap();
        file.append(&rows(20..30));
        assert_eq!(file.read(), all(0..30));
        file.tails = Tails::default();
        file.append(&rows(30..40));
        assert_eq!(file.read(), all(0..40));
    }
}

#[test]
fn f4_a_half_written_file_leaves_the_last_reading() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("state.json");
    let mut snapshots = Snapshots::default();
    let mut after = |text: Option<&str>| {
        text.map_or_else(|| fs::remove_file(&path), |text| fs::write(&path, text)).unwrap();
        match snapshots.read("state", &path, |text| parse_json::<Row>(text)).unwrap() {
            Reading::Changed(row, _) => row.n.to_string(),
            other => format!("{other:?}"),
        }
    };
    assert_eq!(after(Some("\u{feff}{\"n\":1}\r\n")), "1");
    assert_eq!(after(Some("")), "Same");
    assert_eq!(after(Some("{\"n\":")), "Same");
    assert_eq!(after(Some("{\"n\":2}")), "2");
    assert_eq!(after(Some("{\"n\":3}")), "3");
    assert_eq!(after(Some("{\"n\":3}")), "Same");
    assert_eq!(after(None), "Gone");
}

#[test]
fn a_file_that_stays_broken_is_a_problem() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("state.json");
    let mut snapshots = Snapshots::default();
    fs::write(&path, "[1]").unwrap();
    snapshots.read("state", &path, |text| parse_json::<Row>(text)).unwrap();
    assert_eq!(snapshots.problems().count(), 0);
    fs::File::open(&path).unwrap().set_modified(std::time::SystemTime::now() - Duration::from_secs(60)).unwrap();
    snapshots.read("state", &path, |text| parse_json::<Row>(text)).unwrap();
    assert_eq!(snapshots.problems().collect::<Vec<_>>(), [("state", "not a JSON object")]);
}

#[test]
fn f5_a_bad_line_is_counted_and_the_others_arrive() {
    let file = Followed::holding(&(rows(0..50_000) + "\r\noops\n" + &rows(50_000..60_000)));
    assert_eq!(file.got, all(0..60_000));
    assert_eq!(file.tails.skipped().next(), Some(("log", 1, "line 50002: not a JSON object")));
}

#[test]
fn a_long_line_arrives_and_one_over_the_limit_is_skipped() {
    let padded = |n: u64, bytes: usize| format!("{{\"n\":{n}{}}}\n", " ".repeat(bytes));
    let file = Followed::holding(&(padded(0, 2 << 20) + &padded(9, LINE_BYTES + 100) + &rows(1..2)));
    assert_eq!(file.got, [0, 1]);
    assert_eq!(file.tails.skipped().next(), Some(("log", 1, "line 2: over the limit of 16777216 bytes")));
}

#[test]
fn line_ends_marks_and_blank_lines_change_nothing() {
    let clean = rows(0..3);
    let saved = ["\r\n", "\r", "\n\n", " \t\n"].map(|end| clean.replace('\n', end));
    for text in saved.into_iter().chain([format!("\u{feff}{clean}"), clean.trim_end().to_owned()]) {
        let file = Followed::holding(&text);
        assert_eq!((&file.got, file.tails.skipped().next()), (&all(0..3), None), "{text:?}");
        assert_eq!(file.marks, Followed::holding(&clean).marks);
    }
}

#[test]
fn dates_read_alike_in_each_spelling() {
    let spellings = [
        "2026-09-14T12:00:00Z",
        "2026-09-14t12:00:00.000000z",
        "2026-09-14 14:00:00+02:00",
        "2026-09-14T07:00:00-0500",
        "2026-09-14 12:00:00",
        "2026-09-14 12:00:00 UTC",
        "2026/09/14 12:00",
        "20260914T120000Z",
        "Mon, 14 Sep 2026 12:00:00 GMT",
        "1789387200",
        "1789387200000",
    ];
    for text in spellings {
        assert_eq!(read_time(text), Ok(Time(1_789_387_200_000)), "{text}");
    }
    assert!(read_time("03/04/2026").unwrap_err().contains("03/04/2026"));
}

#[tokio::test]
async fn a_write_wakes_the_watch_before_its_rescan() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().canonicalize().unwrap().join("log");
    let mut watch = Watch::new(Duration::from_secs(60));
    assert_eq!(watch.next().await, Hint::Everything);
    assert!(watch.folder(path.parent().unwrap()));
    fs::write(&path, "x").unwrap();
    assert_eq!(watch.next().await, Hint::Paths([path].into()));
}
