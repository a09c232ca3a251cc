"""Rewrites whose right form depends on an operand's type call these, since only DuckDB's binder knows the types.

They test `typeof`. Overloads would not do: DuckDB picks one by casting, and anything casts to JSON.
"""

from sqlglot import exp

PREFIX = "__icewake_"
_UNQUOTED = "json_extract_string(x::VARCHAR, '$')"
_NEEDS_A_CAST = "error('VARIANT values cannot be put in order. Cast them first, as in v:price::FLOAT')"

DEFINITIONS = {
    "as_text": f"(x) AS CASE WHEN typeof(x) = 'JSON' THEN {_UNQUOTED} ELSE x::VARCHAR END",
    "as_integer": (
        "(x) AS CASE WHEN typeof(x) IN ('DOUBLE', 'FLOAT') THEN round(TRY_CAST(x AS DOUBLE))::BIGINT ELSE x::BIGINT END"
    ),
    "as_binary": "(x) AS CASE WHEN typeof(x) = 'VARCHAR' THEN unhex(x::VARCHAR) ELSE x::BLOB END",
    "at_most": "(x, n) AS CASE WHEN length(x) > n THEN error('Text is too long for VARCHAR(' || n || ')') ELSE x END",
    "at_most_or_null": "(x, n) AS CASE WHEN length(x) <= n THEN x END",
    # DuckDB counts a list's elements from 1, and a JSON array's from 0.
    "subscript": (
        "(x, i) AS CASE WHEN typeof(x) LIKE '%]' THEN cast_to_type(greatest(TRY_CAST(i AS BIGINT) + 1, 0), i) "
        "ELSE i END"
    ),
    "as_number": f"(x) AS {_UNQUOTED}::DOUBLE",
    "unless_json": f"(x) AS CASE WHEN typeof(x) = 'JSON' THEN {_NEEDS_A_CAST} ELSE x END",
    "size": (
        "(x) AS CASE WHEN typeof(x) != 'JSON' THEN len(x) "
        "WHEN json_type(x::VARCHAR) = 'ARRAY' THEN json_array_length(x::VARCHAR)::BIGINT END"
    ),
}


def call(name: str, *arguments: exp.Expr) -> exp.Expr:
    assert name in DEFINITIONS
    return exp.Anonymous(this=PREFIX + name, expressions=list(arguments))


def wrap(node: exp.Expr, name: str, *more: exp.Expr) -> None:
    """Put a call around a node, in place."""
    wrapper = node.replace(call(name))
    wrapper.set("expressions", [node, *more])


def definitions_for(sql: str) -> list[str]:
    return [
        f"CREATE OR REPLACE MACRO {PREFIX}{name}{body}"
        for name, body in DEFINITIONS.items()
        if (PREFIX + name).upper() in sql
    ]
