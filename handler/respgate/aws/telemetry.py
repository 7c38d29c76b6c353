"""JSON logs and CloudWatch metrics, both written to standard output by Powertools."""

import logging
import sys
import traceback

from aws_lambda_powertools.logging.formatter import LambdaPowertoolsFormatter
from aws_lambda_powertools.metrics import EphemeralMetrics, MetricUnit

from respgate.core.usage import TurnRecord

NAMESPACE = "respgate"

log = logging.getLogger("respgate")


def configure_logging(service: str) -> None:
    handler = logging.StreamHandler(sys.stdout)
    handler.setFormatter(LambdaPowertoolsFormatter(service=service, utc=True, use_rfc3339=True))
    log.handlers = [handler]
    log.setLevel(logging.INFO)
    log.propagate = False  # The managed runtime's root handler would print each record again.


def log_failure(error: BaseException, request_id: str) -> None:
    """Logs where an exception came from, without its message, which could quote a prompt."""
    frames = traceback.walk_tb(error.__traceback__)
    stack = [f"{frame.f_code.co_filename}:{line}" for frame, line in frames]
    extra = {"request_id": request_id, "error": type(error).__name__, "stack": stack}
    log.error("The invocation failed.", extra=extra)


def emit_metrics(service: str, turn: TurnRecord) -> None:
    """Seven metrics with one fixed dimension. CloudWatch's free tier has room for ten."""
    metrics = EphemeralMetrics(namespace=NAMESPACE, service=service)
    for name, unit, value in (
        ("Turns", MetricUnit.Count, 1),
        ("Errors", MetricUnit.Count, int(turn.outcome == "failed")),
        ("InputTokens", MetricUnit.Count, turn.usage.input),
        ("CachedTokens", MetricUnit.Count, turn.usage.cache_read),
        ("OutputTokens", MetricUnit.Count, turn.usage.output),
        ("CostUsd", MetricUnit.NoUnit, turn.cost),
        ("FirstTokenTime", MetricUnit.Milliseconds, turn.first_token_ms),
    ):
        if value is not None:
            metrics.add_metric(name, unit, value)
    metrics.flush_metrics()
    sys.stdout.flush()  # Lambda may freeze the process next.
