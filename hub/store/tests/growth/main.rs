//! The projection grows with what happens, and not with time.

mod months;

use months::{HOUR, Months};
use tenko_schemas::{Health, subjects};
use tenko_store::{AgentPaging, ChangePaging, Filter};

#[test]
fn over_90_days_its_size_follows_changes_and_spend_and_not_beats() {
    let size = |every, turns| {
        let mut months = Months::keeping(90);
        months.beat_until(90, every, turns);
        months.sizes()[1]
    };
    let (quiet, beating, busy) = (size(24 * HOUR, 1), size(4 * HOUR, 1), size(8 * HOUR, 3));
    assert!(beating < 1.1 * quiet && busy > 2.0 * quiet, "{quiet} {beating} {busy}");
}

#[test]
fn short_lived_agents_leave_memory_and_then_the_disk() {
    let mut months = Months::keeping(10);
    months.churn_until(20, 10);
    let early = months.sizes();
    months.churn_until(60, 10);
    let late = months.sizes();
    assert!(late[0] <= 1.5 * early[0] && late[1] <= 1.15 * early[1], "{early:?} {late:?}");

    let projection = &months.projection;
    let listed = |archived| projection.agents(&Filter::default(), &AgentPaging { archived, ..Default::default() });
    let in_memory = projection.peek(|view| view.agents(Health::OF_AGENTS).count());
    assert_eq!((listed(false).unwrap().total, in_memory), (240, 240), "those of the last day");
    assert!((2400..=2640).contains(&listed(true).unwrap().total), "those of ten days more");
    let oldest = projection.changes(&Filter::default(), &ChangePaging::default()).unwrap().changes[0].time;
    assert_eq!(oldest, projection.peek(|view| view.horizon()));
    assert_eq!((projection.peek(|view| view.now()).0 - oldest.0) / 1000 / months::DAY, 10);

    // An id counts again once its history is gone, and totals lose nothing.
    let mut total_after = |day: i64| {
        let again = format!(r#"{{"source":"s","agent":"{}-0","kind":"usage","id":"call","tokens_in":1}}"#, day * 24);
        months.fold(subjects::POSTED, &again);
        months.projection.peek(|view| view.core.totals.tokens_in)
    };
    assert_eq!([total_after(50), total_after(48)], [14_400, 14_401]);
}
