// The worksheet's text. It may hold a secret, so it lasts only as long as the tab, and goes on signing out.
import { recall, remember } from "../core/storage.js";
import { createStore } from "../core/store.js";

export const draft = createStore(recall("draft", "sessionStorage") ?? "");
draft.listeners.add(() => remember("draft", draft.value || null, "sessionStorage"));

export const forgetDraft = () => draft.set("");
