"""Values on their way into a VARIANT column."""

from sqlglot import exp


def as_json(node: exp.Expr) -> exp.Expr:
    """A literal is converted item by item, as its items need not have one type."""
    return exp.ToVariant(this=node.copy()) if isinstance(node, exp.Array | exp.Struct) else node
