// Who is signed in. All tabs share the token.
import { recall, remember } from "./storage.js";
import { createStore } from "./store.js";

export const session = createStore({ token: recall("token"), reason: null });

export function signIn(token) {
  remember("token", token);
  session.set({ token, reason: null });
}

// `reason` is the server's, when it was not the user's wish.
export function signOut(reason = null) {
  remember("token", null);
  session.set({ token: null, reason });
}

function takeTokenFromAddress() {
  if (!location.hash.startsWith("#token=")) return;
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  history.replaceState(null, "", "#/");
  if (token) signIn(token);
}

takeTokenFromAddress();
addEventListener("hashchange", takeTokenFromAddress);
addEventListener("storage", ({ key }) => {
  if (key === "icewake.token") session.set({ token: recall("token"), reason: null });
});
