import { render } from "preact";
import { html } from "./core/html.js";
import { session } from "./core/session.js";
import { useStore } from "./core/store.js";
import { Shell } from "./shell/shell.js";
import { SignIn } from "./shell/sign-in.js";

function App() {
  const { token, reason } = useStore(session);
  return token ? html`<${Shell} key=${token} />` : html`<${SignIn} reason=${reason} />`;
}

render(html`<${App} />`, document.getElementById("app"));
