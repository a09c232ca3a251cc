import { useEffect, useRef, useState } from "preact/hooks";
import { request } from "../core/api.js";
import { html } from "../core/html.js";
import { signIn } from "../core/session.js";
import { Notice } from "../ui/parts.js";

export function SignIn({ reason }) {
  const input = useRef();
  const [error, setError] = useState(null);
  useEffect(() => {
    document.title = "Sign in · Icewake";
    input.current.focus();
  }, []);

  function submit(event) {
    event.preventDefault();
    const token = input.current.value.replace(/^.*#token=/, "").trim(); // a whole sign-in link will do
    request("me", { token }).then(() => signIn(token), setError);
  }

  return html`
    <main class="sign-in">
      <form class="card" onSubmit=${submit}>
        <img src="console/icon.svg" alt="" width="44" height="44" />
        <h1>Sign in to Icewake</h1>
        ${error && html`<${Notice} tone="bad">${error.message}<//>`}
        ${reason && !error && html`<${Notice} tone="warn">You have been signed out. ${reason}<//>`}
        <label for="token">Token</label>
        <input id="token" ref=${input} type="password" autocomplete="off" required
          placeholder="Paste a token or a sign-in link" />
        <button class="button primary">Sign in</button>
        <p class="muted">The first start of the server prints a sign-in link. For another token, its operator runs:</p>
        <pre class="code">icewake token create --role admin</pre>
      </form>
    </main>
  `;
}
