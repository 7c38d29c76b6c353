"""JSON logs and CloudWatch metrics, both written to standard output by Powertools."""

import logging
import sys

from aws_lambda_powertools.logging.formatter import LambdaPowertoolsFormatter
from aws_lambda_powertools.metrics import EphemeralMetrics, MetricUnit

from respgate.core.usage import TurnRecord
from respgate.gateway.faults import trim_library_record

NAMESPACE = "respgate"


def configure_logging(service: str) -> None:
    handler = logging.StreamHandler(sys.stdout)
    handler.setFormatter(LambdaPowertoolsFormatter(service=service, utc=True, use_rfc3339=True))
    handler.addFilter(trim_library_record)
    logging.getLogger().handlers = [handler]  # In place of the managed runtime's, if it has one.
    logging.getLogger("respgate").setLevel(logging.INFO)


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
