"""Prometheus metrics. Labels come from small fixed sets, never from users' names."""

from prometheus_client import Counter, Gauge, Histogram

SCHEDULER_PASS_SECONDS = Histogram("icewake_scheduler_pass_seconds", "Time taken by one scheduler pass")
SCHEDULER_FAULTS = Counter("icewake_scheduler_faults", "Times a damaged or faulty record was passed over")
GRAPHS_STARTED = Counter("icewake_graphs_started", "Scheduled runs of a task graph that were started")
RUNS_SKIPPED = Counter("icewake_runs_skipped", "Runs that a closed gate stopped")
RUNS_DISPATCHED = Counter("icewake_runs_dispatched", "Times a run was offered to a worker")
RUNS_RESCUED = Counter("icewake_runs_rescued", "Runs taken back from a worker whose lease ran out")
CLAIMS_RECOVERED = Counter("icewake_claims_recovered", "Claims resolved by recovery", ["outcome"])
SINKS_FAILING = Gauge("icewake_sinks_failing", "Sinks whose last delivery failed, and that are not paused")
