//! Spans that follow OpenTelemetry's GenAI conventions. Every other span is passed over.

use std::collections::{HashMap, HashSet};

use opentelemetry_proto::tonic::{
    collector::trace::v1::ExportTraceServiceRequest,
    trace::v1::{Span, status::StatusCode},
};
use tenko_schemas::{Event, Kind, Nesting};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::{
    Output,
    attributes::{Attributes, time},
};

const SOURCE: &str = "otel";
/// Ends the walk through a trace whose parents form a ring.
const DEPTH: usize = 128;
/// These tools' spans repeat the usage in their logs.
const COUNTED_BY_LOGS: [&str; 9] = [
    "claude-code",
    "claude-code-desktop",
    "gemini-cli",
    "codex_cli_rs",
    "codex_exec",
    "codex_vscode",
    "codex-tui",
    "codex-app-server",
    "codex_mcp_server",
];

const INPUT: [&str; 2] = ["gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens"];
const OUTPUT: [&str; 2] = ["gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens"];
const CACHE_READ: [&str; 4] = [
    "gen_ai.usage.cache_read.input_tokens",
    "gen_ai.usage.cache_read_input_tokens",
    "gen_ai.usage.input_tokens.cached",
    "gen_ai.usage.cached_tokens",
];
const CACHE_WRITE: [&str; 2] = ["gen_ai.usage.cache_creation.input_tokens", "gen_ai.usage.cache_creation_input_tokens"];
const COST: [&str; 2] = ["gen_ai.usage.cost", "operation.cost"];

struct Link<'a> {
    span: u64,
    parent: Option<u64>,
    usage: Option<Box<Event<'a>>>,
}

/// A parent is often exported later than its children, and to any hub. So every span says what it lies within, and
/// the fold decides whose usage counts.
pub(super) fn translate(export: &ExportTraceServiceRequest, output: &mut Output) {
    let mut links = Vec::new();
    for spans in &export.resource_spans {
        let resource = Attributes::of(spans.resource.as_ref());
        if resource.text("service.name").is_some_and(|service| COUNTED_BY_LOGS.contains(&service)) {
            continue;
        }
        for span in spans.scope_spans.iter().flat_map(|scope| &scope.spans) {
            let id = key(span, &span.span_id);
            let activity = activity(span).map(|event| Event { id: Some(format!("{id:016x}").into()), ..event });
            output.add(activity.map(|event| of_span(event, span, resource)).transpose());
            let usage = usage(span).and_then(|usage| usage.map(|event| of_span(event, span, resource)).transpose());
            let usage = usage.unwrap_or_else(|problem| {
                output.add(Err(problem));
                None
            });
            let parent = is_id(&span.parent_span_id).then(|| key(span, &span.parent_span_id));
            links.push(Link { span: id, parent, usage: usage.map(Box::new) });
        }
    }
    let parents: HashMap<u64, u64> = links.iter().filter_map(|link| Some((link.span, link.parent?))).collect();
    let outer: HashSet<u64> = parents.values().copied().collect();
    links.sort_by_cached_key(|link| {
        std::iter::successors(link.parent, |it| parents.get(it).copied()).take(DEPTH).count()
    });
    // Downwards first, for a sum that was counted before this export, and then upwards from the innermost.
    for link in links.iter().filter(|link| outer.contains(&link.span)) {
        output.add(Ok(link.event(None)));
    }
    for mut link in links.into_iter().rev() {
        let usage = link.usage.take();
        output.add(Ok(link.event(usage.map(|usage| *usage))));
    }
}

impl Link<'_> {
    fn event<'a>(&self, usage: Option<Event<'a>>) -> Option<Event<'a>> {
        let event =
            usage.or_else(|| self.parent.map(|_| Event { source: SOURCE.into(), ..Event::new(Kind::Nesting) }))?;
        let name = |span: u64| format!("{span:016x}");
        Some(Event {
            nesting: Some(Box::new(Nesting { key: name(self.span), within: self.parent.map(name) })),
            ..event
        })
    }
}

fn is_id(id: &[u8]) -> bool {
    id.iter().any(|byte| *byte != 0)
}

fn key(span: &Span, id: &[u8]) -> u64 {
    xxh3_64_with_seed(id, xxh3_64(&span.trace_id))
}

fn usage(span: &Span) -> Result<Option<Event<'_>>, String> {
    let attributes = Attributes(&span.attributes);
    let (input, output, cost_usd) = (attributes.count(&INPUT)?, attributes.count(&OUTPUT)?, attributes.amount(&COST)?);
    let cached = attributes.count(&CACHE_READ)?;
    let through_cache = cached + attributes.count(&CACHE_WRITE)?;
    // By the conventions the input holds the cached tokens. One that is smaller than they are cannot.
    let input = if input < through_cache { input + through_cache } else { input };
    Ok((input + output > 0 || cost_usd.is_some_and(|cost| cost > 0.0)).then(|| Event {
        tokens_in: Some(input),
        tokens_out: Some(output),
        tokens_cached: Some(cached),
        cost_usd,
        model: attributes.name("gen_ai.response.model").or_else(|| attributes.name("gen_ai.request.model")),
        ..Event::new(Kind::Usage)
    }))
}

/// A tool call, or any GenAI operation that failed. A span's own name is not used: it may quote a prompt.
fn activity(span: &Span) -> Option<Event<'_>> {
    let attributes = Attributes(&span.attributes);
    let operation = attributes.name("gen_ai.operation.name")?;
    let failed = span.status.as_ref().is_some_and(|status| status.code == StatusCode::Error as i32);
    let event = Event { ok: Some(!failed), ..Event::new(Kind::Activity) };
    if operation == "execute_tool" {
        return Some(Event { name: attributes.name("gen_ai.tool.name").or(Some(operation)), ..event });
    }
    failed.then_some(Event { name: Some(operation), progress: Some(false), ..event })
}

fn of_span<'a>(event: Event<'a>, span: &'a Span, resource: Attributes<'a>) -> Result<Event<'a>, String> {
    if !is_id(&span.span_id) {
        return Err("a span has no id, so a retry could not be told from a new call".into());
    }
    let keys = ["gen_ai.agent.id", "gen_ai.agent.name", "service.name"];
    let agent = keys.iter().find_map(|key| Attributes(&span.attributes).text(key).or_else(|| resource.text(key)));
    let event = Event {
        source: SOURCE.into(),
        agent: Some(agent.ok_or_else(|| format!("a span has none of {}", keys.join(", ")))?.into()),
        at: time(span.end_time_unix_nano),
        ..event
    };
    // Now, so that a span whose usage is rejected still links its children to its parent.
    event.validate().map_err(|invalid| invalid.to_string())?;
    Ok(event)
}
