"""Exports spans and logs to the hub at argv[1] with the OpenTelemetry SDK. Every export is sent twice."""

import sys

import requests
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.log_exporter import OTLPLogExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import BatchLogRecordProcessor
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

HUB = sys.argv[1]


class LosesEveryOtherAnswer(requests.Session):
    """The hub takes each export, but the SDK is told that it did not, and retries."""

    sent = 0

    def send(self, request, **options):
        response = super().send(request, **options)
        response.raise_for_status()
        self.sent += 1
        if self.sent % 2:
            response.status_code = 503
        return response


def usage(operation, tokens_in, tokens_out, cached):
    return {
        "gen_ai.operation.name": operation,
        "gen_ai.request.model": "small-1",
        "gen_ai.usage.input_tokens": tokens_in,
        "gen_ai.usage.output_tokens": tokens_out,
        "gen_ai.usage.cache_read.input_tokens": cached,
        "gen_ai.input.messages": "SECRET",
    }


def export_spans():
    session = LosesEveryOtherAnswer()
    provider = TracerProvider(resource=Resource.create({"service.name": "planner"}))
    exporter = OTLPSpanExporter(f"{HUB}/v1/traces", compression=Compression.Gzip, session=session, timeout=50)
    provider.add_span_processor(BatchSpanProcessor(exporter, schedule_delay_millis=600_000))
    span = provider.get_tracer("test").start_as_current_span
    with span("invoke_agent", attributes=usage("invoke_agent", 3000, 300, 1200)):
        with span("step SECRET"):
            for _ in range(2):
                with span("chat", attributes=usage("chat", 1000, 100, 600)):
                    pass
            # The parents of these calls go in the next export.
            provider.force_flush(60_000)
        with span("tool", attributes={"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "search"}):
            pass
        with span("framework's chat", attributes=usage("chat", 1000, 100, 0)):
            with span("client's chat", attributes=usage("chat", 1000, 100, 0)):
                pass
    with span("remote", attributes={**usage("invoke_agent", 70, 7, 0), "gen_ai.agent.name": "critic"}):
        pass
    provider.force_flush(60_000)
    return session.sent


def export_logs():
    session = LosesEveryOtherAnswer()
    provider = LoggerProvider(resource=Resource.create({"service.name": "claude-code"}))
    exporter = OTLPLogExporter(f"{HUB}/v1/logs", session=session, timeout=50)
    provider.add_log_record_processor(BatchLogRecordProcessor(exporter, schedule_delay_millis=600_000))
    logger = provider.get_logger("test")
    logger.emit(body="claude_code.user_prompt", attributes={"session.id": "s1", "prompt": "SECRET"})
    tokens = {"input_tokens": 10, "output_tokens": 20, "cache_read_tokens": 1000, "cache_creation_tokens": 100}
    for _ in range(4):
        logger.emit(body="claude_code.api_request", attributes={"session.id": "s1", "cost_usd": 0.125, **tokens})
    provider.force_flush(60_000)
    return session.sent


print(export_spans(), export_logs())
