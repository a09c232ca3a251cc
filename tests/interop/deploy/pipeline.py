"""A small pipeline, driven over the HTTP API."""

import requests

from tests.support.waiting import wait_for


class Client:
    def __init__(self, url, token):
        self._url, self._token = url, token

    def sql(self, text):
        headers = {"Authorization": f"Bearer {self._token}"}
        reply = requests.post(f"{self._url}/v1/sql", json={"sql": text}, headers=headers, timeout=120)
        assert reply.ok, reply.text
        return reply.json()

    def wait_for_rows(self, query, rows):
        wait_for(lambda: self.sql(query)["rows"] == rows, f"{query} to give {rows}", pause=0.3)


def new_token(pod):
    done = pod.execute("icewake", "token", "create", "--tenant", "default", "--role", "admin")
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def build(client, schema, warehouse):
    """Whatever changes in `orders` is logged in `changes`, by a task on that warehouse. Nothing reads `unread`."""
    client.sql(f"""
        CREATE TABLE {schema}.orders (id INT PRIMARY KEY, status VARCHAR);
        CREATE TABLE {schema}.changes (id INT, status VARCHAR, action VARCHAR);
        CREATE STREAM {schema}.order_changes ON TABLE {schema}.orders;
        CREATE STREAM {schema}.unread ON TABLE {schema}.orders;
        CREATE TASK {schema}.log_changes WAREHOUSE = {warehouse}
          WHEN SYSTEM$STREAM_HAS_DATA('{schema}.order_changes')
          AS INSERT INTO {schema}.changes SELECT id, status, METADATA$ACTION FROM {schema}.order_changes;
        ALTER TASK {schema}.log_changes RESUME;
        INSERT INTO {schema}.orders VALUES (1, 'new');
    """)
    client.wait_for_rows(f"SELECT * FROM {schema}.changes", [[1, "new", "INSERT"]])
