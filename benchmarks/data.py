"""Seeded tables for the benchmarks."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

STATUSES = pa.array(["new", "paid", "packed", "shipped", "delivered", "returned"])
CITIES = pa.array([f"city-{number:04d}" for number in range(2000)])


def orders(first_id: int, rows: int, rng: np.random.Generator) -> pa.Table:
    """Ten columns of mixed types and cardinalities, two of them with NULLs."""
    ids = np.arange(first_id, first_id + rows)
    tokens = pa.array(rng.integers(0, 2**48, rows)).cast(pa.string())
    return pa.table(
        {
            "id": ids,
            "customer": rng.integers(0, 500_000, rows),
            "quantity": rng.integers(1, 50, rows, dtype=np.int32),
            "price": np.round(rng.gamma(2, 40, rows), 2),
            "discount": pa.array(rng.random(rows), mask=rng.random(rows) < 0.3),
            "placed_at": pa.array(
                1_700_000_000_000_000 + ids * 1_000_000 + rng.integers(0, 10**6, rows), pa.timestamp("us")
            ),
            "is_gift": rng.random(rows) < 0.1,
            "status": STATUSES.take(rng.integers(0, len(STATUSES), rows)),
            "city": CITIES.take(pa.array(rng.integers(0, len(CITIES), rows), mask=rng.random(rows) < 0.05)),
            "reference": pc.binary_join_element_wise("ref", tokens, "-"),
        }
    )


def edited(rows: pa.Table, updated: float, deleted: float, rng: np.random.Generator) -> pa.Table:
    """The rows in their order, with some shares of them updated and deleted at random."""
    draw = rng.random(rows.num_rows)
    touched = pa.array(draw < updated)
    for name, new in (("price", pc.add(rows["price"], 1.0)), ("status", pa.scalar("amended"))):
        rows = rows.set_column(rows.schema.get_field_index(name), name, pc.if_else(touched, new, rows[name]))
    return rows.filter(draw < 1 - deleted)


def repriced(rows: pa.Table, rng: np.random.Generator) -> pa.Table:
    """One column updated, in 1% of the rows."""
    prices = pc.if_else(pa.array(rng.random(rows.num_rows) < 0.01), pc.add(rows["price"], 1.0), rows["price"])
    return rows.set_column(rows.schema.get_field_index("price"), "price", prices)


def wide(first_id: int, rows: int, rng: np.random.Generator) -> pa.Table:
    """Two hundred columns: the ten of `orders`, and nineteen more sets of them."""
    columns = {}
    for number in range(20):
        more = orders(first_id, rows, rng)
        columns |= {f"{name}{number or ''}": more[name] for name in more.column_names}
    return pa.table(columns)
