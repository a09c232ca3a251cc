// One statement at a time, which can be cancelled. The server halts a statement whose request is closed.
import { useEffect, useRef, useState } from "preact/hooks";
import { runSql } from "../core/api.js";

// The outcome is null, { isRunning }, { result, seconds } or { error }.
export function useStatement() {
  const [outcome, setOutcome] = useState(null);
  const running = useRef();
  const cancel = () => running.current?.abort();
  useEffect(() => cancel, []);

  async function run(sql, fields) {
    cancel();
    const own = (running.current = new AbortController());
    const began = performance.now();
    setOutcome({ isRunning: true });
    const ended = await runSql(sql, { ...fields, signal: own.signal }).then(
      (result) => ({ result, seconds: (performance.now() - began) / 1000 }),
      (error) => ({ error }),
    );
    if (running.current === own) setOutcome(ended);
    return ended;
  }
  return { outcome, run, cancel };
}
