use tenko_schemas::{
    HubEvent,
    record::{Item, decode},
    split_events, subjects,
};

fn split(body: &str) -> Vec<(usize, &str)> {
    split_events(body.as_bytes()).map(|piece| (piece.line, str::from_utf8(piece.json).unwrap())).collect()
}

#[test]
fn line_ends_blank_lines_and_byte_order_marks_change_nothing() {
    for body in ["{}\n\n{\"a\":1}", "{}\r\n\r\n{\"a\":1}\r\n", "\u{feff} {}\t\n \n\u{feff}{\"a\":1}\n\n"] {
        assert_eq!(split(body), [(1, "{}"), (3, "{\"a\":1}")], "{body:?}");
    }
    for empty in ["", " \r\n", "\u{feff}", "[]", "[\n]\n"] {
        assert_eq!(split(empty), [], "{empty:?}");
    }
}

#[test]
fn arrays_and_spread_objects_keep_their_line_numbers() {
    assert_eq!(split("[{},{\"a\":1}]"), [(1, "{}"), (1, "{\"a\":1}")]);
    assert_eq!(split("\u{feff}[\r\n {},\r\n\r\n {\"a\":1}\r\n]"), [(2, "{}"), (4, "{\"a\":1}")]);
    assert_eq!(split("\n{\n\"a\":{}\n}\n{\n}"), [(2, "{\n\"a\":{}\n}"), (5, "{\n}")]);
    assert_eq!(split("{\"a\":{}\n}"), [(1, "{\"a\":{}\n}")]);
}

#[test]
fn a_brace_in_a_string_splits_nothing() {
    assert_eq!(split("{\"a\":\"{\"}\n{}"), [(1, "{\"a\":\"{\"}"), (2, "{}")]);
}

#[test]
fn a_bad_line_takes_no_neighbour_with_it() {
    for bad in ["{\"a\":", "{", "[", "[1]", "[1,", "oops", "\"text", "}"] {
        assert_eq!(split(&format!("{bad}\n{{}}\n{{}}")), [(1, bad), (2, "{}"), (3, "{}")]);
        assert_eq!(split(&format!("{{}}\n{bad}\n{{}}")), [(1, "{}"), (2, bad), (3, "{}")]);
    }
}

#[test]
fn a_broken_array_is_one_bad_piece() {
    assert_eq!(split("[\n{},\n{},\n]"), [(1, "[\n{},\n{},\n]")]);
}

fn decoded(subject: &str, payload: impl AsRef<[u8]>) -> Vec<String> {
    let mut items = Vec::new();
    decode(subject, payload.as_ref(), |item| {
        items.push(match item {
            Item::Event(event, _) => format!("event of {}", event.source),
            Item::Hub(HubEvent::Refused { source, error }) => format!("{}: {error}", source.as_deref().unwrap_or("?")),
            Item::Hub(event) => format!("{event:?}"),
            Item::Coming(_) => return,
        });
    });
    items
}

#[test]
fn an_event_speaks_only_for_the_source_of_its_subject() {
    let payload =
        "{\"source\":\"a\",\"kind\":\"source\",\"up\":true}\n{\"source\":\"b\",\"kind\":\"source\",\"up\":true}";
    assert_eq!(
        decoded("tenko.events.a", payload),
        ["event of a", "a: line 2: field `source`: \"b\" is not the source of the subject tenko.events.a"]
    );
    assert_eq!(decoded(subjects::POSTED, payload), ["event of a", "event of b"]);
}

#[test]
fn a_tick_counts_only_on_the_hubs_own_subject() {
    let tick = r#"{"kind":"tick","hub":"h"}"#;
    assert_eq!(decoded(subjects::CONTROL, tick), ["Tick { hub: \"h\" }"]);
    for subject in ["tenko.events.a", subjects::POSTED] {
        assert!(decoded(subject, tick)[0].contains("the hub's own kind"));
    }
}

#[test]
fn a_bad_line_keeps_its_place_wherever_it_is_in_a_long_message() {
    for bad in 0..40 {
        let line = |n| {
            if n == bad {
                "{}\n".to_owned()
            } else {
                format!("{{\"source\":\"s{n}\",\"kind\":\"source\",\"up\":true}}\n")
            }
        };
        let item = |n| {
            if n == bad { format!("?: line {}: field `source`: required", n + 1) } else { format!("event of s{n}") }
        };
        let (lines, items): (String, Vec<_>) = (0..40).map(|n| (line(n), item(n))).unzip();
        assert_eq!(decoded(subjects::POSTED, &lines), items);
    }
}

#[test]
fn a_compressed_message_reads_as_a_plain_one_within_the_same_limit() {
    let packed = |lines: usize| {
        let line = "{\"source\":\"a\",\"kind\":\"source\",\"up\":true}\n";
        tenko_schemas::packed::pack(line.repeat(lines).as_bytes()).unwrap()
    };
    assert_eq!(decoded("tenko.events.a", packed(1000)), ["event of a"; 1000]);
    assert_eq!(decoded("tenko.events.a", packed(100_000)), ["a: a compressed message holds over 1024000 bytes"]);
    assert!(decoded("tenko.events.a", &packed(1000)[..40])[0].starts_with("a: a compressed message is damaged"));
}
