def test_a_query_answers_with_columns_and_rows(server, token):
    answer = server.sql("SELECT ? + 1 AS n, 'é' AS t, NULL AS z", token, params=[1])
    assert (answer["columns"], answer["rows"]) == (["n", "t", "z"], [[2, "é", None]])


def test_health_needs_no_token_and_sql_does(server):
    assert [server.request("GET", it, None).status_code for it in ("/healthz", "/readyz", "/metrics")] == [200] * 3
    assert server.request("POST", "/v1/sql", None, json={"sql": "SELECT 1"}).json()["code"] == "unauthenticated"
    assert "/v1/sql" in server.request("GET", "/openapi.json", None).json()["paths"]
    assert 'route="/v1/sql"' in server.request("GET", "/metrics", None).text
