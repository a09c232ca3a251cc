"""Which pages fail, and how often? Asked once, and answered again each time that a file lands."""

import shutil
import tempfile
import time
from pathlib import Path

import icewake

PIPELINE = """
CREATE TABLE visits (seen_at TIMESTAMP, page VARCHAR, status INT);
CREATE TABLE answer (page VARCHAR PRIMARY KEY, visits INT, failures INT);
CREATE PIPE visits_in AS COPY INTO visits FROM ?;
CREATE STREAM new_visits ON TABLE visits APPEND_ONLY = TRUE;

CREATE TASK fetch_files SCHEDULE = '1 MINUTE' AS EXECUTE PIPE visits_in;
CREATE TASK update_answer AFTER fetch_files WHEN SYSTEM$STREAM_HAS_DATA('new_visits') AS
  MERGE INTO answer a
  USING (SELECT page, count(*) AS visits, count_if(status >= 500) AS failures FROM new_visits GROUP BY page) n
  ON a.page = n.page
  WHEN MATCHED THEN UPDATE SET visits = a.visits + n.visits, failures = a.failures + n.failures
  WHEN NOT MATCHED THEN INSERT VALUES (n.page, n.visits, n.failures);
SELECT SYSTEM$TASK_DEPENDENTS_ENABLE('fetch_files');
"""

with tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as inbox, icewake.connect(home) as session:
    session.sql(PIPELINE, [inbox])
    files = sorted(Path(__file__).with_name("landing").iterdir())

    for minute, file in enumerate([*files, None], start=1):
        if file:
            shutil.copy(file, inbox)
        # `icewake serve` does this by the real clock.
        runs = {run["name"]: run["state"] for run in session.tasks.tick(now=time.time() + 60 * minute)}
        failing = session.sql("SELECT page, failures, visits FROM answer WHERE failures > 0").fetchall()
        print(f"{file.name if file else 'no file'}: {runs['update_answer']}, {failing}")
