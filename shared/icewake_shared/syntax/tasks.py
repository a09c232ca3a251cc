"""Grammar of the statements on tasks."""

import re
from collections.abc import Callable
from typing import Any

from sqlglot import exp
from sqlglot.tokenizer_core import Token

from icewake_shared.errors import LimitError, SqlError, UnsupportedError
from icewake_shared.model.task import Schedule
from icewake_shared.syntax import statements as st
from icewake_shared.syntax.cursor import Cursor
from icewake_shared.syntax.tokens import DIALECT, tokenize
from icewake_shared.syntax.trees import offset_of, parse_tree

HAS_DATA = "SYSTEM$STREAM_HAS_DATA"
MAX_BODY_CHARACTERS = 1_000_000
MAX_INTERVAL_SECONDS = 366 * 86_400

_INTERVAL = re.compile(r"\s*([0-9]{1,12})\s*(?:(S)(?:ECONDS?)?|(M)(?:INUTES?)?|(H)(?:OURS?)?)\s*")
_WAREHOUSE = re.compile(r"[a-z0-9_][a-z0-9_-]{0,62}")
_GATE_PARTS = (
    *(exp.And, exp.Or, exp.Not, exp.Paren, exp.Boolean, exp.Literal, exp.Null, exp.Neg, exp.Is),
    *(exp.EQ, exp.NEQ, exp.LT, exp.LTE, exp.GT, exp.GTE),
)


def create_task(cursor: Cursor, replace: bool, check_body: Callable[[list[Token], str], object]) -> st.CreateTask:
    if_exists = cursor.on_existing(replace)
    name = cursor.name()
    readers = {"WAREHOUSE": lambda: _warehouse(cursor), "SCHEDULE": lambda: _schedule(cursor), "COMMENT": cursor.string}
    options: dict[str, Any] = cursor.options(readers, "task")
    if cursor.accept("AFTER"):
        options["after"] = cursor.separated(cursor.name)
        later = cursor.options(readers, "task")
        if twice := options.keys() & later.keys():
            raise SqlError(f"{twice.pop().upper()} is given twice. Keep one.")
        options |= later
    if "after" in options and "schedule" in options:
        raise SqlError("A task has SCHEDULE or AFTER, not both: only the root of a graph has a schedule.")
    if cursor.accept("WHEN"):
        tokens = cursor.until("AS", what="a condition")
        _check_condition(parse_tree(tokens, cursor.text, exp.Condition))
        options["condition"] = _kept_text(cursor, tokens)
    cursor.expect("AS")
    tokens = cursor.until(what="a statement")
    body = _kept_text(cursor, tokens)
    check_body(tokens, cursor.text)
    return st.CreateTask(name, if_exists, body, **options)


def alter_task(cursor: Cursor) -> st.SwitchTask:
    if_exists = cursor.if_exists()
    name = cursor.name()
    if cursor.peek() in ("SET", "UNSET", "ADD", "REMOVE", "MODIFY"):
        raise cursor.unsupported(f"ALTER TASK ... {cursor.peek()}", "Use CREATE OR REPLACE TASK.")
    return st.SwitchTask(name, if_exists, cursor.choose("RESUME", "SUSPEND") == "RESUME")


def execute_task(cursor: Cursor) -> st.ExecuteTask:
    name = cursor.name()
    if cursor.peek() == "RETRY":
        raise cursor.unsupported("EXECUTE TASK ... RETRY LAST", "Execute the task that failed.")
    return st.ExecuteTask(name, wait=not cursor.accept("ASYNC"))


def parse_condition(text: str) -> exp.Expr:
    return parse_tree(tokenize(text), text, exp.Condition)


def is_has_data(node: exp.Expr | None) -> bool:
    return isinstance(node, exp.Anonymous) and node.name.upper() == HAS_DATA


def stream_argument(call: exp.Expr) -> exp.Literal:
    arguments = call.expressions
    if len(arguments) != 1 or not isinstance(arguments[0], exp.Literal) or not arguments[0].is_string:
        raise SqlError(f"{HAS_DATA} takes one stream name in single quotes.", offset=offset_of(call))
    return arguments[0]


def warehouse_name(text: str) -> str:
    """A warehouse names a queue, so its name is plain and in lower case."""
    if not _WAREHOUSE.fullmatch(text.lower()):
        raise SqlError(f"'{text[:70]}' cannot name a warehouse. Use up to 63 letters, digits, _ and -.")
    return text.lower()


def _warehouse(cursor: Cursor) -> str:
    return warehouse_name(cursor.string() if cursor.text[cursor.offset :][:1] == "'" else cursor.ident().text)


def _schedule(cursor: Cursor) -> Schedule:
    offset = cursor.offset
    text = cursor.string()
    if text.upper().split()[:2] == ["USING", "CRON"]:
        raise UnsupportedError("USING CRON is not supported. Give an interval, such as '5 MINUTES'.", offset=offset)
    match = _INTERVAL.fullmatch(text.upper())
    if not match:
        raise SqlError(
            f"'{text[:60]}' is not a schedule. Give a whole number of SECONDS, MINUTES or HOURS, as in '5 MINUTES'.",
            offset=offset,
        )
    seconds = int(match[1]) * (1 if match[2] else 60 if match[3] else 3600)
    if not 1 <= seconds <= MAX_INTERVAL_SECONDS:
        raise LimitError("An interval must be from 1 second to 366 days.", offset=offset)
    return Schedule(text=text.strip(), seconds=seconds)


def _check_condition(condition: exp.Expr) -> None:
    for node in condition.walk(prune=is_has_data):
        if is_has_data(node):
            stream_argument(node)
        elif not isinstance(node, _GATE_PARTS) or (isinstance(node, exp.Neg) and not node.is_number):
            raise UnsupportedError(
                f"WHEN cannot hold {node.sql(DIALECT)[:60]}. It combines {HAS_DATA}('stream') with AND, OR, NOT and "
                "comparisons; other tests belong in the task's statement.",
                offset=offset_of(node),
            )


def _kept_text(cursor: Cursor, tokens: list[Token]) -> str:
    """The text of a part that is stored, and parsed again at each run."""
    for token in tokens:
        if cursor.text[token.start] == "?":
            raise cursor.unsupported("A ? parameter in a task's condition or body", "Write the value out.")
    text = cursor.source_of(tokens)
    if len(text) > MAX_BODY_CHARACTERS:
        raise LimitError(f"A task's body may have {MAX_BODY_CHARACTERS:,} characters at most. Split the task.")
    return text
