// Polling. Components that want the same path share its requests, and a hidden tab makes none.
import { useEffect } from "preact/hooks";
import { request } from "./api.js";
import { session } from "./session.js";
import { createStore, useStore } from "./store.js";

const PATIENCE_INTERVALS = 15;
const LONGEST_REST_MS = 30_000;
const REST_PER_WORK = 4; // a slow server is asked less often
const IDLE_POLLS_KEPT = 20;
const polls = new Map();

class Poll {
  store = createStore({ data: null, error: null, at: null });
  users = 0;
  #timer;
  #stop;

  constructor(path, seconds) {
    Object.assign(this, { path, seconds });
  }

  pause() {
    clearTimeout(this.#timer);
    this.#stop?.abort();
  }

  async ask() {
    this.pause();
    if (!this.users || (document.hidden && this.store.value.data) || !session.value.token) return;
    const { signal } = (this.#stop = new AbortController());
    const began = performance.now();
    const patience = AbortSignal.timeout(this.seconds * 1000 * PATIENCE_INTERVALS);
    const outcome = await request(this.path, { signal: AbortSignal.any([signal, patience]) }).then(
      (data) => ({ data, error: null, at: Date.now() / 1000 }),
      (error) => ({ error }),
    );
    if (signal.aborted) return;
    this.store.set({ ...this.store.value, ...outcome });
    const rest = Math.min((performance.now() - began) * REST_PER_WORK, LONGEST_REST_MS);
    this.#timer = setTimeout(() => this.ask(), Math.max(this.seconds * 1000, rest));
  }
}

// Gives { data, error, at }. After an error, the data is the last that came.
export function useLive(path, seconds) {
  if (!polls.has(path)) {
    const idle = [...polls.values()].filter((poll) => !poll.users);
    for (const old of idle.slice(0, -IDLE_POLLS_KEPT)) polls.delete(old.path);
    polls.set(path, new Poll(path, seconds));
  }
  const poll = polls.get(path);
  useEffect(() => {
    if (!poll.users++) poll.ask();
    return () => --poll.users || poll.pause();
  }, [poll]);
  return useStore(poll.store);
}

export const refresh = () => Promise.all([...polls.values()].map((poll) => poll.ask()));

export const useMe = () => useLive("me", 60);
export const useOverview = () => useLive("overview", 2);
export const useLag = () => useLive("lag", 4);
export const useLineage = () => useLive("lineage", 8);

// By the server's clock, which the browser's may be far from.
export function now() {
  const { data, at } = polls.get("overview")?.store.value ?? {};
  return Date.now() / 1000 + (data ? data.now - at : 0);
}

document.addEventListener("visibilitychange", refresh);
session.listeners.add(() => {
  for (const poll of polls.values()) poll.pause();
  polls.clear();
});
