"""Time zones."""

from sqlglot import exp

from icewake_workers.engine.dialect.convert import convert, to_text
from icewake_workers.engine.dialect.moments import WALL_CLOCK
from icewake_workers.engine.dialect.nodes import call, cast, text_of
from icewake_workers.engine.dialect.rules import Rules
from icewake_workers.engine.dialect.scope import Scope

RULES = Rules()


@RULES.function("CONVERT_TIMEZONE")
def _convert_timezone(scope: Scope, first: exp.Expr, second: exp.Expr, clock: exp.Expr | None = None) -> exp.Expr:
    if clock is not None:
        instant = call("timezone", to_text(scope, first), convert(scope, clock, "TIMESTAMP"))
        return cast(call("timezone", to_text(scope, second), instant), "TIMESTAMP")
    instant = convert(scope, second, "TIMESTAMPTZ")
    return instant if text_of(first) == "UTC" else WALL_CLOCK(to_text(scope, first), instant)


@RULES.on(exp.CurrentTimestamp)
def _now(_: Scope, node: exp.CurrentTimestamp) -> exp.Expr:
    return cast(call("now"), "TIMESTAMP" if node.args.get("sysdate") else "TIMESTAMPTZ")
