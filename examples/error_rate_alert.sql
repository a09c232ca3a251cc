-- Raise an alert when over 5% of a service's requests in the last ten minutes failed, and not again for an hour.

CREATE TABLE ops.requests (seen_at TIMESTAMP, service VARCHAR, status INT);
CREATE TABLE ops.alerts (raised_at TIMESTAMP, service VARCHAR, error_percent NUMBER(4, 1));
CREATE STREAM new_requests ON TABLE ops.requests APPEND_ONLY = TRUE;

-- With WHEN and no schedule, the task runs as soon as requests arrive. Reading the stream consumes it, which shuts the gate.
CREATE TASK watch_errors WHEN SYSTEM$STREAM_HAS_DATA('new_requests') AS
  INSERT INTO ops.alerts
  SELECT CURRENT_TIMESTAMP, service, COUNT_IF(status >= 500) * 100.0 / COUNT(*) AS error_percent
  FROM ops.requests
  WHERE seen_at > DATEADD('MINUTE', -10, CURRENT_TIMESTAMP)
    AND service IN (SELECT service FROM new_requests)
    AND service NOT IN (SELECT service FROM ops.alerts WHERE raised_at > DATEADD('HOUR', -1, CURRENT_TIMESTAMP))
  GROUP BY service
  HAVING error_percent > 5;
ALTER TASK watch_errors RESUME;

INSERT INTO ops.requests VALUES
  (CURRENT_TIMESTAMP, 'search', 200), (DATEADD('HOUR', -2, CURRENT_TIMESTAMP), 'search', 500),
  (CURRENT_TIMESTAMP, 'checkout', 200), (CURRENT_TIMESTAMP, 'checkout', 200), (CURRENT_TIMESTAMP, 'checkout', 503);
EXECUTE TASK watch_errors;

INSERT INTO ops.requests VALUES (CURRENT_TIMESTAMP, 'checkout', 500);
EXECUTE TASK watch_errors;

SELECT service, error_percent FROM ops.alerts;
--> checkout | 33.3
